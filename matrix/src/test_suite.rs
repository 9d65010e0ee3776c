//! Which of a project's own tests a run includes: its `[[test]]` tables, and what the flags ask for.

use std::{num::NonZeroU64, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Arch, Cell, List};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// A command that runs some of a project's own tests.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TestSuite {
    /// Its name in reports.
    pub name: String,
    /// A line for the shell, which runs in the project's folder.
    pub command: String,
    /// The Python packages that it needs, in place of the project's test extras.
    pub requires: Option<Vec<String>>,
    /// The time limit of one test, in seconds.
    pub timeout: Option<NonZeroU64>,
    /// The only profiles that include it.
    pub profiles: Option<Vec<String>>,
    /// The only cards that it runs on.
    pub arch: Option<List<Arch>>,
}

/// What the command line says about tests.
#[derive(Clone, Debug, Default)]
pub struct TestRequest {
    pub is_wanted: bool,
    pub command: Option<String>,
    pub timeout: Option<NonZeroU64>,
}

/// The tests of a run. The default has none.
#[derive(Clone, Debug, Default)]
pub struct TestPlan {
    pub suites: Vec<TestSuite>,
    /// Whether each cell is to find its suites, as there is no command for them.
    pub discovers: bool,
    /// Packages for the suites that name none, beside those that the project implies.
    pub requires: Vec<String>,
    /// Whether a flag asked for tests.
    is_wanted: bool,
    /// It wins over a suite's own.
    timeout: Option<NonZeroU64>,
}

impl TestSuite {
    pub fn new(name: &str, command: impl Into<String>) -> Self {
        Self { name: name.to_owned(), command: command.into(), ..Self::default() }
    }

    /// Why the table cannot be used.
    pub(crate) fn check(&self, known_profiles: &[&str]) -> Result<(), String> {
        if self.name.trim().is_empty() || self.name.contains(char::is_control) {
            return Err("its `name` has to be one line of text".to_owned());
        } else if self.command.trim().is_empty() || self.command.contains('\0') {
            return Err("its `command` has to be a line for the shell, such as `pytest`".to_owned());
        } else if self.profiles.as_ref().is_some_and(Vec::is_empty) {
            return Err("its `profiles` is empty, so it would never run".to_owned());
        } else if self.arch.as_ref().is_some_and(|list| list.0.is_empty()) {
            return Err("its `arch` is empty, so it would never run".to_owned());
        }
        let is_named = |one: &&String| one.trim_start().starts_with(char::is_alphanumeric);
        if let Some(bad) = self.requires.iter().flatten().find(|one| !is_named(one)) {
            return Err(format!(
                "`{bad}` in `requires` is not a requirement such as `scipy>=1.11`"
            ));
        }
        let mut profiles = self.profiles.iter().flatten();
        match profiles.find(|name| !known_profiles.contains(&name.as_str())) {
            Some(name) => Err(format!(
                "there is no profile `{name}`; there are {}",
                known_profiles.join(", ")
            )),
            None => Ok(()),
        }
    }

    /// The cards of a cell that it runs on. `None` stands for a cell without a GPU.
    pub fn cards(&self, cell: &Cell) -> Vec<Option<Arch>> {
        let mut cards: Vec<Option<Arch>> = Vec::new();
        for arch in cell.architectures() {
            if !cards.iter().flatten().any(|have| have.is_same_card(&arch)) {
                cards.push(Some(arch));
            }
        }
        if cards.is_empty() {
            cards.push(None);
        }
        if let Some(List(named)) = &self.arch {
            cards.retain(|card| card.iter().any(|card| named.iter().any(|n| n.is_same_card(card))));
        }
        cards
    }
}

impl TestPlan {
    pub fn new(tables: Vec<TestSuite>, profile: &str, request: &TestRequest) -> Self {
        let mut plan =
            Self { is_wanted: request.is_wanted, timeout: request.timeout, ..Self::default() };
        if request.is_wanted || request.command.is_some() {
            plan.requires =
                tables.iter().flat_map(|table| table.requires.clone()).flatten().collect();
        }
        if let Some(command) = &request.command {
            plan.suites
                .push(TestSuite::new(command.trim().lines().next().unwrap_or_default(), command));
            return plan;
        }
        plan.suites = tables;
        plan.suites.retain(|suite| {
            suite.profiles.as_ref().is_none_or(|names| names.iter().any(|name| name == profile))
        });
        plan.discovers = request.is_wanted && plan.suites.is_empty();
        plan
    }

    /// Whether this cell has a test stage.
    pub fn covers(&self, cell: &Cell) -> bool {
        self.is_wanted || self.suites.iter().any(|suite| !suite.cards(cell).is_empty())
    }

    /// The time that one test of a suite may take.
    pub fn timeout(&self, suite: &TestSuite) -> Duration {
        let seconds = self.timeout.or(suite.timeout);
        seconds.map_or(DEFAULT_TIMEOUT, |seconds| Duration::from_secs(seconds.get()))
    }
}

impl TestRequest {
    /// The flags that ask for it.
    pub fn arguments(&self) -> Vec<String> {
        let mut flags = Vec::new();
        match &self.command {
            Some(command) => flags.push(format!("--test-command={command}")),
            None if self.is_wanted => flags.push("--test".to_owned()),
            None => {}
        }
        flags.extend(self.timeout.map(|seconds| format!("--test-timeout={seconds}")));
        flags
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Config, Gcc, Toolkit};

    const TABLES: &str = "
        [[test]]
        name = 'few'
        command = 'pytest -m few'
        profiles = ['quick']
        timeout = 5
        [[test]]
        name = 'hopper'
        command = 'pytest'
        arch = 'sm_90'
        profiles = ['quick', 'nightly']
        [profiles.nightly]
    ";

    fn plan(profile: &str, request: &TestRequest) -> TestPlan {
        TestPlan::new(Config::parse(TABLES).unwrap().tests(), profile, request)
    }

    fn cell(arch: &[&str]) -> Cell {
        Cell {
            torch: None,
            toolkit: Toolkit::None,
            gcc: Gcc::Named("13".parse().unwrap()),
            python: "3.12".parse().unwrap(),
            glibc: "2.28".parse().unwrap(),
            setuptools: None,
            arch: arch.iter().map(|name| name.parse().unwrap()).collect(),
        }
    }

    #[test]
    fn tables_run_with_no_flag_in_their_profiles_and_on_their_cards() {
        let none = TestRequest::default();
        assert_eq!(plan("quick", &none).suites.len(), 2);
        assert!(!plan("full", &none).covers(&cell(&["sm_90"])));
        let nightly = plan("nightly", &none);
        assert!(!nightly.covers(&cell(&[])) && !nightly.covers(&cell(&["sm_80"])));
        let cards = nightly.suites[0].cards(&cell(&["sm_80", "sm_90a", "9.0+PTX"]));
        assert_eq!(cards, [Some("sm_90a".parse().unwrap())]);
        assert_eq!(plan("quick", &none).suites[0].cards(&cell(&[])), [None]);
    }

    #[test]
    fn flags_win_over_tables() {
        let wanted = TestRequest { is_wanted: true, ..TestRequest::default() };
        assert!(plan("full", &wanted).discovers && !plan("quick", &wanted).discovers);
        let quick = plan("quick", &wanted);
        let limits = quick.suites.iter().map(|suite| quick.timeout(suite).as_secs());
        assert_eq!(Vec::from_iter(limits), [5, 600]);

        let (command, timeout) = (Some("make check".to_owned()), NonZeroU64::new(9));
        let own = plan("quick", &TestRequest { is_wanted: false, command, timeout });
        let [suite] = &own.suites[..] else { panic!("{own:?}") };
        assert_eq!((suite.command.as_str(), own.timeout(suite).as_secs()), ("make check", 9));
    }

    #[test]
    fn a_bad_table_is_refused_with_its_line() {
        let start = "\n[[test]]\nname = 'a'\n";
        for (rest, says) in [
            ("", "missing field `command`"),
            ("command = ' '", "line 2: this [[test]] cannot be used: its `command`"),
            ("comand = 'x'", "`command`?"),
            ("command = 'x'\ntimeout = 0", "nonzero"),
            (
                "command = 'x'\nprofiles = ['ful']",
                "there is no profile `ful`; there are full, quick",
            ),
            ("command = 'x'\nprofiles = []", "never run"),
            ("command = 'x'\narch = []", "never run"),
            ("command = 'x'\narch = 'hopper'", "not an architecture"),
            ("command = 'x'\nrequires = ['-r more.txt']", "not a requirement"),
            ("command = 'x'\n[[test]]\nname = 'a'\ncommand = 'y'", "another is named `a`"),
        ] {
            let error = Config::parse(&format!("{start}{rest}")).unwrap_err().0;
            assert!(error.contains(says), "{error}");
        }
    }
}
