//! The settings in the manual give the commands that it describes.

use super::Pair;
use crate::project::examples;
use crate::support::assert_contains;

#[test]
fn each_example_of_settings_sets_up_its_launcher() {
    let pair = Pair::new();
    for settings in examples("docs/reference/workers.md", "toml") {
        let table: toml::Table = settings.parse().unwrap();
        let (name, launcher) = table["launchers"].as_table().unwrap().iter().next().unwrap();
        pair.near.write_config("relay.toml", &settings);
        for program in ["ssh", "podman", "srun", "scancel", "kubectl"] {
            pair.near.fake_cli(program, "exit 1");
        }
        pair.near.relay(["lint"]).success();
        let shown = pair.near.relay(["run", "--dry-run", "--on", name, "Work"]).success().stdout;
        let texts = launcher["vars"].as_table().unwrap().values().filter_map(toml::Value::as_str);
        texts.chain([" worker"]).for_each(|text| assert_contains(&shown, text));
    }
}
