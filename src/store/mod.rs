//! The state folder: database, run logs and events.
