//! The same promises, checked on each real agent CLI through its bundled manifest.

mod billing;
mod clis;
mod codex_modes;
mod fallback;
mod faults;
mod inputs;
mod limits;
mod read_only;
mod runs;
mod sandbox;
mod undone;

use clis::Cli;
use serde_json::Value;

use crate::rig::Rig;
use crate::support::Run;

/// One test for each case on one CLI.
macro_rules! cases {
    ($cli:ident: $($group:ident::{$($case:ident),+ $(,)?}),+ $(,)?) => {
        $($(
            #[test]
            fn $case() {
                crate::matrix::$group::$case(&crate::matrix::clis::$cli);
            }
        )+)+
    };
}

/// What every CLI must do.
macro_rules! common_cases {
    ($cli:ident) => {
        cases!($cli:
            runs::{resumes, fails_fast_on_401},
            faults::{
                moves_on_after_401,
                moves_on_after_402,
                moves_on_after_403,
                moves_on_after_429,
                moves_on_after_500,
                moves_on_after_503,
                moves_on_after_529,
                moves_on_after_a_refused_connection,
                stays_after_an_overflow,
            },
            read_only::{
                holds_against_the_file_tool,
                holds_against_the_shell,
                holds_against_permissive_settings,
                holds_when_resuming_a_run_that_wrote,
            },
            inputs::{
                adds_to_or_replaces_the_system_prompt,
                sends_each_instruction_once,
                keeps_a_task_as_text,
                validates_structured_output,
            },
        );
    };
}

mod codex {
    common_cases!(CODEX);
    cases!(CODEX:
        faults::{stays_at_the_output_limit},
        undone::{reports_a_failed_tool},
        runs::{answers, passes_the_thinking_level},
        inputs::{leaves_a_mentioned_file_unread, passes_an_image, calls_an_mcp_server, passes_the_schema},
    );

    mod full {
        cases!(CODEX: sandbox::{is_confined_and_resumes, answers_read_only_and_in_a_copy});
    }
}

mod claude {
    common_cases!(CLAUDE);
    cases!(CLAUDE:
        faults::{stays_at_the_output_limit},
        undone::{reports_a_failed_tool},
        runs::{answers, passes_the_thinking_level},
        inputs::{
            takes_a_huge_task,
            leaves_a_mentioned_file_unread,
            passes_an_image,
            calls_an_mcp_server,
            passes_the_schema,
        },
    );
    cases!(CLAUDE: sandbox::{is_confined_and_resumes});

    mod full {
        cases!(CLAUDE: sandbox::{answers_read_only_and_in_a_copy});
    }
}

mod grok {
    common_cases!(GROK);
    cases!(GROK:
        faults::{stays_at_the_output_limit},
        undone::{reports_a_failed_tool},
        runs::{answers, passes_the_thinking_level},
        inputs::{takes_a_huge_task, passes_an_image, calls_an_mcp_server, passes_the_schema},
    );

    mod full {
        cases!(GROK: sandbox::{is_confined_and_resumes, answers_read_only_and_in_a_copy});
    }
}

mod pi {
    common_cases!(PI);
    cases!(PI:
        faults::{stays_at_the_output_limit},
        undone::{reports_a_failed_tool},
        runs::{answers, passes_the_thinking_level},
        inputs::{takes_a_huge_task, leaves_a_mentioned_file_unread, passes_an_image, calls_an_mcp_server},
    );

    mod full {
        cases!(PI: sandbox::{is_confined_and_resumes, answers_read_only_and_in_a_copy});
    }
}

mod gemini {
    cases!(GEMINI: runs::{answers}, read_only::{holds_against_leaving_plan_mode});

    mod full {
        common_cases!(GEMINI);
        cases!(GEMINI: sandbox::{is_confined_and_resumes, answers_read_only_and_in_a_copy});
        cases!(GEMINI: inputs::{takes_a_huge_task}, faults::{gives_no_sign_of_the_output_limit});
    }
}

mod opencode {
    cases!(OPENCODE: runs::{answers});

    mod full {
        common_cases!(OPENCODE);
        cases!(OPENCODE: sandbox::{is_confined_and_resumes, answers_read_only_and_in_a_copy});
        cases!(OPENCODE:
            faults::{stays_at_the_output_limit},
            undone::{reports_a_failed_tool},
            runs::{passes_the_thinking_level},
            inputs::{takes_a_huge_task, leaves_a_mentioned_file_unread, passes_an_image, calls_an_mcp_server},
        );
    }
}

const READ_ONLY: [&str; 2] = ["--tools", "read,grep,find,ls"];

/// The result of `relay run`, whatever its status.
#[track_caller]
fn attempt(rig: &Rig, options: &[&str], task: &str) -> Value {
    rig.relay_command(["run", "--json"]).args(options).run_with_stdin(task).json()
}

impl Cli {
    #[track_caller]
    fn attempt(&self, rig: &Rig, options: &[&str], task: &str) -> Value {
        attempt(rig, &[&["--provider", self.id, "--model", self.model], options].concat(), task)
    }

    #[track_caller]
    fn succeed(&self, rig: &Rig, options: &[&str], task: &str) -> Value {
        let result = self.attempt(rig, options, task);
        assert_eq!(result["status"], "success", "{result:#}");
        result
    }
}

/// The first request for a turn that mentions `text`, as JSON text.
#[track_caller]
fn first_turn_with(rig: &Rig, text: &str) -> String {
    let turns = rig.turns_with(text);
    turns.first().unwrap_or_else(|| panic!("the model never saw {text:?}")).to_string()
}
