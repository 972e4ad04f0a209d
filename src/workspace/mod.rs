//! The folder that a run works in.
