//! Cuts a bundled manifest down to what every start needs of it, without parsing the rest.
//!
//! This goes by lines, which would not do for a file of any layout. A test in `providers` holds
//! each bundled file's outline to the whole of it.

use crate::manifest::Syntax;

/// Every start masks the secret variables, and a sandbox hides every program's files.
const TABLES: [&str; 3] = ["vars", "cli.confined", "acp.confined"];

/// The lines of `extends` and of those tables.
pub fn outline(text: &str, syntax: Syntax) -> String {
    let (mut kept, mut is_in_table) = (String::new(), false);
    for line in text.split_inclusive('\n') {
        let opens = |table: &&str| {
            let rest = line.trim_start_matches('[').strip_prefix(*table);
            rest.is_some_and(|rest| rest.starts_with([']', '.', ':']))
        };
        if let (Syntax::Toml, [b'[', ..]) | (Syntax::Yaml, [b'a'..=b'z', ..]) =
            (syntax, line.as_bytes())
        {
            is_in_table = TABLES.iter().any(opens);
        }
        if is_in_table && !line.starts_with('#') || line.starts_with("extends") {
            kept.push_str(line);
        }
    }
    kept
}
