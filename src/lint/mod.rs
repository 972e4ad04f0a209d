//! Warnings and embedded tests.
