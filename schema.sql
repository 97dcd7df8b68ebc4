-- The one definition of the database. Every statement can run again without effect. An older
-- database first goes through the steps in cafleet/store/migrations.py.
--
-- Part one is format 3 of the `cafleet_v8.db` family. Column order, type spelling and NOT NULL
-- flags all count in its compatibility check, so nothing may be added to these tables.

CREATE TABLE IF NOT EXISTS members (
    member_id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    fleet_id INTEGER NOT NULL REFERENCES fleets (fleet_id) ON DELETE RESTRICT,
    name TEXT NOT NULL,
    description TEXT NOT NULL,
    status TEXT NOT NULL,
    registered_at TEXT NOT NULL,
    deregistered_at TEXT
);

CREATE TABLE IF NOT EXISTS fleets (
    fleet_id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    name TEXT,
    created_at TEXT NOT NULL,
    deleted_at TEXT,
    director_member_id INTEGER REFERENCES members (member_id) ON DELETE RESTRICT
);

CREATE TABLE IF NOT EXISTS asset_installs (
    coding_agent TEXT NOT NULL,
    path TEXT NOT NULL,
    cafleet_version TEXT NOT NULL,
    installed_at TEXT NOT NULL,
    PRIMARY KEY (coding_agent, path)
);

CREATE TABLE IF NOT EXISTS member_placements (
    member_id INTEGER NOT NULL PRIMARY KEY REFERENCES members (member_id) ON DELETE CASCADE,
    mux_session TEXT NOT NULL,
    mux_window_id TEXT NOT NULL,
    mux_pane_id TEXT,
    backend TEXT NOT NULL DEFAULT 'tmux',
    coding_agent TEXT NOT NULL,
    created_at TEXT NOT NULL
);

CREATE TABLE IF NOT EXISTS messages (
    message_id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    from_member_id INTEGER NOT NULL REFERENCES members (member_id) ON DELETE RESTRICT,
    to_member_id INTEGER NOT NULL REFERENCES members (member_id) ON DELETE RESTRICT,
    created_at TEXT NOT NULL,
    status_state TEXT NOT NULL,
    status_timestamp TEXT NOT NULL,
    text TEXT NOT NULL,
    notified_at TEXT
);

CREATE TABLE IF NOT EXISTS refinery_schema_history (
    version int4 PRIMARY KEY,
    name VARCHAR(255),
    applied_on VARCHAR(255),
    checksum VARCHAR(255)
);

CREATE INDEX IF NOT EXISTS idx_members_fleet_status ON members (fleet_id, status);
CREATE INDEX IF NOT EXISTS idx_messages_to_member_status_ts
    ON messages (to_member_id, status_timestamp);
CREATE INDEX IF NOT EXISTS idx_messages_from_member_status_ts
    ON messages (from_member_id, status_timestamp);

-- Part two: side tables and indexes, with a version of their own.

CREATE TABLE IF NOT EXISTS side_schema (
    only_row INTEGER PRIMARY KEY CHECK (only_row = 1),
    version INTEGER NOT NULL,
    -- SQLite's schema counter when the shape last passed. While it stands, nothing has changed.
    checked_counter INTEGER NOT NULL
);

-- These keep every inbox and roster query independent of how much mail is already read.
CREATE INDEX IF NOT EXISTS side_unread ON messages (to_member_id, status_state, notified_at)
    WHERE status_state = 'input_required';
CREATE INDEX IF NOT EXISTS side_acked ON messages (to_member_id, status_timestamp)
    WHERE status_state = 'completed';
CREATE INDEX IF NOT EXISTS side_sent ON messages (from_member_id, created_at);
CREATE INDEX IF NOT EXISTS side_received ON messages (to_member_id, created_at);
CREATE INDEX IF NOT EXISTS side_pairs ON messages (from_member_id, to_member_id);

-- Why a member's mail is not going in. The row goes when a line does.
CREATE TABLE IF NOT EXISTS side_holds (
    member_id INTEGER PRIMARY KEY,
    reason TEXT NOT NULL,
    failed INTEGER NOT NULL,
    through_message_id INTEGER NOT NULL,
    since TEXT NOT NULL
);

CREATE TABLE IF NOT EXISTS side_events (
    event_id INTEGER PRIMARY KEY,
    member_id INTEGER NOT NULL,
    at TEXT NOT NULL,
    machine TEXT NOT NULL,
    source TEXT NOT NULL,
    trigger TEXT NOT NULL,
    state TEXT NOT NULL,
    reason TEXT
);
CREATE INDEX IF NOT EXISTS side_events_member ON side_events (member_id);

-- A broadcast is ordinary messages. Its id is that of the first.
CREATE TABLE IF NOT EXISTS side_broadcasts (
    message_id INTEGER PRIMARY KEY,
    broadcast_id INTEGER NOT NULL
);

CREATE TABLE IF NOT EXISTS side_monitors (
    member_id INTEGER PRIMARY KEY,
    fleet_id INTEGER NOT NULL,
    active INTEGER NOT NULL,
    built_in INTEGER NOT NULL, -- plain code, with no agent
    founding INTEGER NOT NULL -- its fleet was created with it, and takes no members without one
);
CREATE UNIQUE INDEX IF NOT EXISTS side_one_monitor ON side_monitors (fleet_id) WHERE active;

-- The slot of each fleet's one monitor loop.
CREATE TABLE IF NOT EXISTS side_monitor_runtime (
    fleet_id INTEGER PRIMARY KEY,
    pid INTEGER,
    started_at TEXT,
    last_tick_at TEXT,
    tick_seconds INTEGER NOT NULL DEFAULT 5,
    last_wake_at TEXT,
    wake_interval_seconds INTEGER,
    wake_requested_at TEXT,
    death_reported INTEGER NOT NULL DEFAULT 0
) STRICT;

-- What supervision remembers of each member, so that its own restart repeats nothing.
CREATE TABLE IF NOT EXISTS side_incidents (
    member_id INTEGER PRIMARY KEY,
    activity TEXT NOT NULL,
    progress INTEGER NOT NULL,
    since REAL NOT NULL,
    held_since REAL,
    due_since REAL,
    pinged INTEGER NOT NULL,
    reported INTEGER NOT NULL,
    incident TEXT,
    resume_at REAL,
    occasion INTEGER
) STRICT;

-- What a member on another machine has sent, by its own token, so that a retry stores nothing.
CREATE TABLE IF NOT EXISTS side_receipts (
    member_id INTEGER NOT NULL,
    token TEXT NOT NULL,
    message_id INTEGER NOT NULL,
    PRIMARY KEY (member_id, token)
) WITHOUT ROWID;

-- On that machine, the database is a replica of this one member's mail, and has an outbox.
CREATE TABLE IF NOT EXISTS side_replica (member_id INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS side_outbox (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    token TEXT NOT NULL,
    to_member_id INTEGER NOT NULL,
    text TEXT NOT NULL,
    awaited INTEGER NOT NULL DEFAULT 1,
    answer TEXT
);

-- Filled when somebody searches, not by a trigger, so that a send pays nothing for it.
CREATE VIRTUAL TABLE IF NOT EXISTS side_search
    USING fts5 (text, content = '', columnsize = 0, tokenize = 'unicode61 remove_diacritics 2');
CREATE TABLE IF NOT EXISTS side_search_progress (
    only_row INTEGER PRIMARY KEY CHECK (only_row = 1),
    through_message_id INTEGER NOT NULL
);
