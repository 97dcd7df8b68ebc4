"""All SQL, and the files that go with the database. Typed records come out."""
