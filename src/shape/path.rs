use std::fmt;

/// The name of a variable, then the fields or indexes to follow from it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    pub root: String,
    pub fields: Vec<String>,
}

impl Path {
    pub fn dotted(text: &str) -> Self {
        let segments = text.trim().split('.').map(|segment| segment.trim_matches(['[', ']']));
        Self::from_segments(segments.map(str::to_owned))
    }

    pub fn from_segments(mut segments: impl Iterator<Item = String>) -> Self {
        Self { root: segments.next().unwrap_or_default(), fields: segments.collect() }
    }

    /// This path with only its first `fields` fields.
    pub fn cut_to(&self, fields: usize) -> Self {
        Self { root: self.root.clone(), fields: self.fields.iter().take(fields).cloned().collect() }
    }

    pub fn starts_with(&self, prefix: &Self) -> bool {
        self.root == prefix.root && self.fields.starts_with(&prefix.fields)
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.root)?;
        self.fields.iter().try_for_each(|field| write!(f, ".{field}"))
    }
}
