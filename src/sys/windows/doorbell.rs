//! There is no doorbell, so a run keeps looking for what is asked of it.

use std::io;
use std::path::Path;

use super::unsupported;

pub enum Listener {}

impl Listener {
    pub fn open(_path: &Path) -> io::Result<Self> {
        unsupported("wait for another process")
    }

    pub async fn rung(&self) {}
}

pub fn ring(_path: &Path) {}

pub fn remove(_path: &Path) {}
