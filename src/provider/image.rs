use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// An image for the model to look at.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Image {
    /// The backend fetches it; relay never does.
    Remote(String),
    Local {
        mime: String,
        base64: String,
        path: Option<PathBuf>,
    },
}

impl Image {
    /// Reads an `http:`, `https:` or base64 `data:` URL.
    pub fn from_url(url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once(':')?;
        match scheme.to_ascii_lowercase().as_str() {
            "http" | "https" => Some(Self::Remote(url.to_owned())),
            "data" => {
                let (mime, base64) = rest.split_once(";base64,")?;
                Some(Self::Local { mime: mime.to_owned(), base64: base64.to_owned(), path: None })
            }
            _ => None,
        }
    }
}
