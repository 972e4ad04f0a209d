//! The snapshot of everything loaded, and its hot reload.
