use super::confined::Confined;
use super::files::{self, File};
use super::scope::EARLY_VARIABLES;
use super::{ReadFile, Steer};
use crate::diagnostic::{Diagnostic, Origin};
use crate::manifest::{Located, Node};
use crate::provider::spec::CliSpec;
use crate::run::{ErrorCode, Failure, ProcessPlan};
use crate::shape::{Compiler, Condition, Policy, Reads, Scope, Shape, Variable, Want, Word};

/// Linux allows 128 KiB for one argument or variable. This leaves room for the variable's name.
const LONGEST_WORD: usize = 127 << 10;

#[derive(Debug)]
pub struct Cli {
    pub program: Shape,
    pub args: Option<Shape>,
    stdin: Option<Shape>,
    pub steer: Option<Steer>,
    env: Option<Shape>,
    unset_env: Option<Shape>,
    files: Vec<File>,
    pub reads_context: Option<Shape>,
    pub sandbox: Option<Condition>,
    pub confined: Confined,
    pub writes: bool,
    pub version_args: Vec<String>,
}

impl Cli {
    /// `table` is the name that `spec` has in the manifest.
    pub fn compile(
        table: &str,
        spec: &Located<CliSpec>,
        variables: Vec<(&'static str, Variable)>,
        problems: &mut Vec<Diagnostic>,
    ) -> Option<(Self, Reads)> {
        if spec.program.is_none() {
            let key = format!("{table}.program");
            problems.push(Diagnostic::missing_key(&spec.origin, &key, "program = \"llm\""));
        }
        // These two only describe the backend, so what they read says nothing of what it can do.
        let early = variables.iter().filter(|(name, _)| EARLY_VARIABLES.contains(name)).cloned();
        let mut compiler = Compiler::new(early, problems);
        let reads_context = spec
            .reads_context
            .as_ref()
            .map(|it| compiler.optional(it, Want::Texts, Policy::Ordinary));
        let sandbox = spec.sandbox.as_ref().map(|when| compiler.condition(when));
        let (_, vars) = variables.iter().find(|(name, _)| *name == "vars")?;
        let confined = Confined::compile(table, &spec.confined, vars.clone(), problems);

        let steer =
            spec.steer.as_ref().and_then(|it| Steer::compile(it, variables.clone(), problems));

        let mut compiler = Compiler::new(variables, problems);
        let program = spec
            .program
            .as_ref()
            .map(|it| compiler.required(it, Want::Text, Policy::NoRequestData));
        let mut optional = |node: &Option<Node>, want, policy| {
            Some(compiler.optional(node.as_ref()?, want, policy))
        };
        let args = optional(&spec.args, Want::Texts, Policy::Ordinary);
        let stdin = optional(&spec.stdin, Want::Text, Policy::Ordinary);
        let env = optional(&spec.env, Want::NamedTexts, Policy::MayHoldSecrets);
        let unset_env = optional(&spec.unset_env, Want::Texts, Policy::NoRequestData);
        let files = spec
            .files
            .iter()
            .filter_map(|(path, file)| File::compile(path, file, &mut compiler))
            .collect();
        let mut reads = compiler.into_reads();
        let (steer, start_reads) = steer.filter(|_| reads.mentions("steerable")).unzip();
        reads.merge(start_reads.unwrap_or_default());
        let cli = Self {
            program: program?,
            args,
            stdin,
            steer,
            env,
            unset_env,
            files,
            reads_context,
            sandbox,
            confined,
            writes: spec.writes.unwrap_or(true),
            version_args: spec.version_args.clone().unwrap_or_else(|| vec!["--version".into()]),
        };
        Some((cli, reads))
    }

    pub fn plan(&self, scope: &Scope<'_>, read_file: ReadFile<'_>) -> Result<ProcessPlan, Failure> {
        let words = self.args.as_ref().map(|args| args.words(scope)).unwrap_or_default();
        check_arguments(&words)?;
        let mut plan = ProcessPlan {
            program: self.program.text(scope).unwrap_or_default(),
            args: words.into_iter().map(|word| word.text).collect(),
            stdin: self.stdin.as_ref().and_then(|stdin| stdin.text(scope)),
            unset_env: self.unset_env.as_ref().map(|names| names.texts(scope)).unwrap_or_default(),
            files: files::plan(&self.files, scope, read_file)?,
            ..ProcessPlan::default()
        };
        if let Some(env) = &self.env {
            plan.env = env.named_texts(scope);
            plan.env.values().try_for_each(|value| check_passable(value, env.origin()))?;
        }
        Ok(plan)
    }
}

fn check_arguments(words: &[Word]) -> Result<(), Failure> {
    words.iter().try_for_each(|word| check_passable(&word.text, &word.origin))?;
    let mut options =
        words.iter().take_while(|word| word.text != "--" || word.starts_with_request_data);
    match options.find(|word| word.starts_with_request_data && word.text.starts_with('-')) {
        None => Ok(()),
        Some(Word { origin, .. }) => {
            let message = format!(
                "text from the request starts with `-`, and would be read as a flag ({origin})"
            );
            Err(Failure::new(ErrorCode::InvalidArgs, message)
                .with_hint("remove the dash, or have the manifest pass it on stdin, after `--` or as --flag=VALUE"))
        }
    }
}

pub fn check_passable(text: &str, origin: &Origin) -> Result<(), Failure> {
    let (code, fault) = if text.contains('\0') {
        (ErrorCode::InvalidArgs, "holds a NUL character".to_owned())
    } else if text.len() > LONGEST_WORD {
        (
            ErrorCode::InputTooLarge,
            format!("has {} bytes, and the system allows {LONGEST_WORD}", text.len()),
        )
    } else {
        return Ok(());
    };
    Err(Failure::new(code, format!("an argument or environment variable {fault} ({origin})"))
        .with_hint("change the text, or have the manifest pass it on stdin or in a file"))
}
