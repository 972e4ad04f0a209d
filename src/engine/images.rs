use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use url::Url;

use crate::provider::Image;
use crate::run::{ErrorCode, Failure};
use crate::workspace::confine;

/// Reads one of a request's `images`: a URL, or a file inside the allowed roots.
pub fn load(
    reference: &str,
    workdir: &Path,
    roots: &[PathBuf],
    max_bytes: u64,
) -> Result<Image, Failure> {
    match Image::from_url(reference) {
        Some(Image::Local { base64, .. }) if base64.len() as u64 / 4 * 3 > max_bytes => {
            Err(too_large("an inline image", max_bytes))
        }
        Some(image) => Ok(image),
        None if reference.starts_with("data:") => Err(unusable("a `data:` URL that is not base64")),
        None => {
            let from_url = Url::parse(reference).ok().filter(|url| url.scheme() == "file");
            let path = from_url.and_then(|url| url.to_file_path().ok());
            read(confine(&path.unwrap_or_else(|| workdir.join(reference)), roots)?, max_bytes)
        }
    }
}

fn read(path: PathBuf, max_bytes: u64) -> Result<Image, Failure> {
    let name = path.display().to_string();
    let file =
        fs::metadata(&path).ok().filter(fs::Metadata::is_file).ok_or_else(|| unusable(&name))?;
    if file.len() > max_bytes {
        return Err(too_large(&name, max_bytes));
    }
    let bytes = fs::read(&path).map_err(|error| unusable(&format!("{name} ({error})")))?;
    let kind = match bytes[..] {
        [0x89, b'P', b'N', b'G', ..] => "png",
        [0xFF, 0xD8, 0xFF, ..] => "jpeg",
        [b'G', b'I', b'F', b'8', ..] => "gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "webp",
        _ => return Err(unusable(&name)),
    };
    Ok(Image::Local {
        mime: format!("image/{kind}"),
        base64: BASE64_STANDARD.encode(bytes),
        path: Some(path),
    })
}

fn unusable(what: &str) -> Failure {
    Failure::new(ErrorCode::InvalidArgs, format!("{what} cannot be used as an image"))
        .with_hint("give an http, https or base64 data URL, or a PNG, JPEG, GIF or WebP file")
}

fn too_large(what: &str, max_bytes: u64) -> Failure {
    Failure::new(
        ErrorCode::InputTooLarge,
        format!("{what} is larger than `limits.image_bytes` ({max_bytes})"),
    )
    .with_hint("scale the image down, or raise the limit in relay.toml")
}
