"""The steps from each version of the side tables to the next.

`schema.sql` describes the newest version, and creates whatever does not exist. So a step only has
to change or carry over what an older version holds. It runs before that file, in its transaction.
"""

# By the version that a step leads to.
STEPS = {
    2: """
        -- What was called the member machine is now the delivery machine.
        UPDATE side_events SET machine = 'delivery' WHERE machine = 'member';

        ALTER TABLE side_mirror RENAME TO side_replica;

        -- `told` held a kind and a number in one text, as in 'failed after 7'.
        ALTER TABLE side_episodes RENAME TO side_incidents;
        ALTER TABLE side_incidents RENAME COLUMN state TO activity;
        ALTER TABLE side_incidents RENAME COLUMN told TO incident;
        ALTER TABLE side_incidents ADD COLUMN occasion INTEGER;
        UPDATE side_incidents SET
            occasion = CAST(nullif(ltrim(incident, 'abcdefghijklmnopqrstuvwxyz '), '') AS INTEGER),
            incident = CASE rtrim(incident, '0123456789 ')
                WHEN 'failed after' THEN 'failed'
                WHEN 'never started' THEN 'never_started'
                WHEN 'rally' THEN 'reply_loop'
                ELSE rtrim(incident, '0123456789 ')
            END;
    """,
}
HEAD = max(STEPS)
