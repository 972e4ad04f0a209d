use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

/// How hard the model thinks, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize, JsonSchema, Display, EnumString, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Thinking {
    Off,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

impl Thinking {
    /// This level if it is offered, else the nearest above, else the nearest below.
    pub fn clamp_to(self, offered: impl Iterator<Item = Self> + Clone) -> Option<Self> {
        offered.clone().filter(|level| *level >= self).min().or_else(|| offered.max())
    }
}

#[cfg(test)]
mod tests {
    use super::Thinking::*;

    #[test]
    fn a_missing_level_clamps_up_else_down() {
        let offered = [Low, High];
        for (asked, given) in [(Off, Low), (Low, Low), (Medium, High), (Max, High)] {
            assert_eq!(asked.clamp_to(offered.into_iter()), Some(given));
        }
        assert_eq!(High.clamp_to(std::iter::empty()), None);
    }
}
