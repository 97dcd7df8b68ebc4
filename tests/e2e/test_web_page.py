"""The page, in real Chromium."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.loops import loop, slot
from tests.support.web import chromium
from tests.support.world import until

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
expect.set_options(timeout=20_000)


@pytest.fixture
def page(dashboard):
    with sync_playwright() as playwright:
        tab, errors = chromium(playwright).new_page(), []
        tab.on("pageerror", lambda error: errors.append(error))
        tab.on("console", lambda line: "Policy" in line.text and errors.append(line.text))
        tab.goto(dashboard.url)
        expect(tab.get_by_text("No messages yet")).to_be_visible()
        yield tab
    assert errors == []


def test_messages_go_both_ways_and_show_their_progress(world, alice, page):
    assert "token" not in page.url
    world.send(1, "from the CLI", sender=alice.id)
    expect(page.locator(".messages li")).to_contain_text(["stored"])
    bob = world.spawn(name="bob b")
    bob.behave(dialog="permission")
    expect(page.locator(".roster li").first).to_contain_text("bob bblockeda permission dialog")
    expect(page.get_by_text("1 member needs you")).to_be_visible()

    box = page.get_by_role("textbox", name="Message")
    for typed in ("@nobody hello", "@Bob B just you", "@all everyone"):
        box.fill(typed)
        box.press("Enter")
        expect(box).to_have_value(typed if "nobody" in typed else "")
    assert alice.bodies() == ["everyone"]
    broadcast = page.locator(".messages li").last
    expect(broadcast).to_contain_text("alice: deliveredbob b: held: a permission dialog")
    world.ok("message", "receive", alice.id)
    expect(broadcast).to_contain_text("1 of 2 acknowledged")
    page.get_by_role("searchbox").fill("just")
    expect(page.locator(".body")).to_have_text(["just you"])


def test_markup_is_text_and_a_pane_has_colour(world, page):
    member = world.spawn(name=MARKUP)
    world.send(member, MARKUP)
    member.behave(print=["\x1b[38;2;1;2;3mtinted\x1b[0m"])
    expect(page.locator(".body")).to_have_text([MARKUP])
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator(".pane")).to_contain_text(MARKUP)
    expect(page.get_by_text("tinted")).to_have_css("color", "rgb(1, 2, 3)")
    assert page.locator("#screen img, #screen b").count() == 0
    page.get_by_role("link", name="Inbox").click()
    expect(page.locator(".body")).to_have_text([MARKUP])
    page.get_by_label("Member", exact=True).get_by_role("link", name="Machines").click()
    expect(page.locator(".node.current")).to_contain_text("idle")
    page.get_by_role("combobox").select_option("pane-input")
    expect(page.locator(".legend ol")).to_contain_text("proving → submitting")


def test_wake_now_and_the_interval_take_effect(world, page):
    monitor = world.spawn("--role", "monitor")
    expect(page.get_by_role("button", name="Wake now")).to_be_disabled()
    process = loop(world, "--interval", 0)
    page.get_by_role("button", name="Wake now").click()
    assert "forced wake" in process.stdout.readline()
    page.get_by_label("Wake interval").fill("1")
    page.get_by_role("button", name="Save").click()
    until(lambda: len(monitor.lines()) >= 2)
    assert slot(world, "wake_interval_seconds") == 1


def test_the_page_catches_up_after_a_restart_and_pages_back(world, dashboard, page):
    dashboard.stop()
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    for number in range(130):
        world.sql(
            "INSERT INTO messages VALUES (NULL, 1, 1, '2027-01-01', 'completed', '', ?, '')",
            f"n{number}",
        )
    dashboard.start()
    expect(page.locator(".body").last).to_have_text("n129")
    expect(page.get_by_text("Reconnecting")).to_be_hidden()
    page.get_by_role("button", name="Show earlier").click()
    expect(page.locator(".body")).to_have_count(130)
    world.ok("fleet", "delete", 1)
    expect(page.get_by_text("No fleets yet")).to_be_visible()
