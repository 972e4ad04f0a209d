//! The costly cases of `model_names` in `tests/suite`.

use serde_json::Value;

use crate::support::Served;
use crate::support::fixtures::model_names::{
    OWN_ROLES, UNTRUSTED_ROLES, ask_pi, ask_v1, with_route, write_role,
};

fn times_listed(models: &Value, name: &str) -> usize {
    models.as_array().unwrap().iter().filter(|model| model["id"] == name).count()
}

#[test]
fn a_name_that_a_role_and_a_route_share_means_one_of_them_everywhere() {
    for (name, folder, expected) in [
        ("cheap", Some(OWN_ROLES), "by-role"),
        ("cheap", Some(UNTRUSTED_ROLES), "by-route"),
        ("reviewer", None, "by-route"),
    ] {
        let sandbox = with_route(name);
        if let Some(folder) = folder {
            write_role(&sandbox, folder, name);
        }
        let served = Served::start(&sandbox);
        assert_eq!([ask_pi(&sandbox, name), ask_v1(&served, name)], [expected; 2], "{folder:?}");

        let in_pi = sandbox.relay(["pi-bridge", "--protocol", "1", "models"]).success().json();
        let in_v1 = served.send("GET /v1/models", &[], "").json();
        let lists = [&in_pi["providers"]["relay"]["models"], &in_v1["data"]];
        assert_eq!(lists.map(|models| times_listed(models, name)), [1, 1], "{folder:?}");
    }
}
