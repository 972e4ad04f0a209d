//! The value language of manifests.
