//! A backend compiled from its manifest.
