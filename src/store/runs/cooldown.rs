//! A cooldown only saves time, so a store that cannot be used means that there is none.

use std::time::Duration;

use rusqlite::OptionalExtension;

use super::Store;
use super::columns::Millis;

impl Store {
    pub fn cool_down(&self, target: &str, time: Duration) {
        let Ok(until) = self.now().checked_add(time) else { return };
        let sql = "INSERT OR REPLACE INTO cooldowns VALUES (?, ?)";
        if let Err(error) = self.write(|db| Ok(db.execute(sql, (target, Millis(until)))?)) {
            tracing::debug!("the cooldown of {target} was not kept: {error}");
        }
    }

    /// How much of the target's cooldown is left.
    pub fn cooldown(&self, target: &str) -> Option<Duration> {
        let until = self.read(|db| {
            let mut query = db.prepare_cached("SELECT until_ms FROM cooldowns WHERE target = ?")?;
            Ok(query.query_row([target], |row| row.get::<_, Millis>(0)).optional()?)
        });
        until.ok()??.0.duration_since(self.now()).try_into().ok()
    }
}
