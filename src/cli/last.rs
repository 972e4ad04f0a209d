use super::{project_of, terminal};
use crate::store::{Newest, StoredRun};

/// `last` is the newest run of any project, which may surprise one who is about to write with it.
pub fn warn_if_elsewhere(name: &str, run: &StoredRun) {
    let (id, folder) = (&run.summary.id, &run.summary.workdir);
    if Newest::is_meant_by(name) && project_of(None) != project_of(Some(folder)) {
        let folder = folder.display();
        terminal::warn(&format!(
            "`last` is run {id:.8}, which writes in another project: {folder}"
        ));
    }
}
