//! Personas, skills and prompt assembly.
