//! One run, fallback and fan-out.
