"""`python -m tools.screenshot [FOLDER]`: the README's picture, and in FOLDER the other views."""

import sys
from contextlib import closing

from playwright.sync_api import sync_playwright

from tests.support.web import Dashboard, chromium
from tests.support.world import REPOSITORY, World

with closing(World()) as world, sync_playwright() as playwright:
    world.install_puppets()
    world.outside_tmux()
    team = {"writer": "claude", "tester": "codex", "reviewer": "opencode"}
    tables = (f"[[member]]\nname = '{name}'\ncoding_agent = '{team[name]}'\n" for name in team)
    (world.project / "cafleet.toml").write_text("name = 'health-endpoint'\n" + "".join(tables))
    world.ok("up")
    writer, tester, reviewer = members = [world.member(number) for number in (2, 3, 4)]
    for member in members:
        member.reaches("idle")
    world.member(1).behave(working=True)
    world.send(writer, "Add GET /health to app.py. Return the version and the database's state.")
    world.send(1, "complete: app.py has GET /health, and answers 503 when the database is down.", 2)
    world.ok("message", "broadcast", "--from-member-id", 1, "The endpoint is in. Rebase on main.")
    for member_id in (1, 2, 4):
        world.ok("message", "receive", member_id)
    tester.behave(dialog="permission")
    reviewer.behave(working=True, print=["\x1b[32m+ return 503\x1b[0m"])
    world.send(reviewer, "Review app.py for error handling.")
    world.send(tester, "Also test the 503 path.")

    dashboard, browser = Dashboard(world), chromium(playwright)
    shots = [(REPOSITORY / "docs/dashboard.png", "light", 1180, "")]
    for folder in sys.argv[1:]:
        shots += [
            (f"{folder}/phone.png", "dark", 390, ""),
            (f"{folder}/pane.png", "dark", 1180, "/4"),
        ]
        shots += [(f"{folder}/machines.png", "dark", 1180, "/3/machines")]
    for path, scheme, width, view in shots:
        page = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 720})
        page.goto(f"{dashboard.url}#/fleets/1/members{view}")
        page.wait_for_timeout(6000)
        page.screenshot(path=path, full_page=True)
