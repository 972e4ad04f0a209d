//! Layers, settings and trust.
