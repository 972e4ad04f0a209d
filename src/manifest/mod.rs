//! TOML, YAML and front matter as one tree that remembers where each value was written.
