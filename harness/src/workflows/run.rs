//! `run`: builds one cell, and gives the user a command in it.

use std::{cmp::Reverse, collections::BTreeSet, ffi::OsString, path::Path};

use anyhow::{Result, bail};
use kernel_matrix_cells::{
    Axes, Axis, Cell, InputError, Toolkit,
    results::{CellReport, Status},
    shard::needs_building,
};

pub use crate::checks::Ended;
use crate::{
    checks::UserCommand,
    session::{Options, Session},
    store::Store,
    subject::Subject,
};

/// The cell that was built, and how the command ended, if the build came as far as that.
pub struct Ran {
    pub cell: CellReport,
    pub ended: Option<Ended>,
}

/// Runs `argv`, or else a shell, in the first of `candidates` that upstream supports.
///
/// `options` is given a temporary folder for the report, since the user may be reading the last one.
pub fn run(
    store: &Store,
    options: impl FnOnce(&Path) -> Result<Options>,
    subject: &Subject,
    candidates: &[&Cell],
    argv: &[OsString],
) -> Result<Ran> {
    let out = tempfile::tempdir()?;
    let session = Session::new(store, options(out.path())?)?;
    let mut last = None;
    for cell in candidates {
        let command = UserCommand::new(argv);
        let cell = session.build_for(subject, cell, &command);
        if cell.status != Status::Unsupported {
            return Ok(Ran { cell, ended: command.ended() });
        }
        last = cell.reason;
    }
    bail!("upstream has no such combination: {}", last.unwrap_or_default())
}

/// The cells that may be the one, likeliest first: CUDA, and then the newest. It is an error if
/// they differ on an axis that the user's `flags` name.
pub fn candidates<'a>(cells: &'a [Cell], flags: &Axes) -> Result<Vec<&'a Cell>> {
    let mut found: Vec<_> = cells.iter().filter(|cell| needs_building(cell)).collect();
    if found.is_empty() {
        // Building it tells why not.
        return Ok(Vec::from_iter(cells.last()));
    }
    for axis in Axis::ALL.into_iter().filter(|axis| flags.get(*axis).is_some()) {
        let release = |cell: &&Cell| {
            let path =
                cell.releases().find(|(on, _)| *on == axis).and_then(|(_, r)| r.path.clone());
            (cell.coordinates().remove(&axis), path)
        };
        let releases: BTreeSet<_> = found.iter().map(release).collect();
        if releases.len() > 1 {
            let name = |(version, _): &(Option<_>, _)| match version {
                Some(version) => format!("{version}"),
                None => "none".to_owned(),
            };
            bail!(InputError(format!(
                "`run` builds one cell, and the flags select several, with {axis} {}; \
                 name one release of each, and one back end",
                Vec::from_iter(releases.iter().map(name)).join(", ")
            )));
        }
    }
    let back_end = |cell: &Cell| match cell.toolkit {
        Toolkit::Cuda(_) => 0,
        Toolkit::None => 1,
        Toolkit::Rocm(_) => 2,
    };
    found.sort_by_key(|cell| (back_end(cell), Reverse(*cell)));
    Ok(found)
}

#[cfg(test)]
mod tests {
    use kernel_matrix_cells::Gcc;

    use super::*;

    fn cell(torch: &str, toolkit: fn(kernel_matrix_cells::Release) -> Toolkit, at: &str) -> Cell {
        let release = |text: &str| text.parse::<kernel_matrix_cells::Version>().unwrap().into();
        Cell {
            torch: Some(release(torch)),
            toolkit: toolkit(release(at)),
            gcc: Gcc::Named("12".parse().unwrap()),
            python: "3.12".parse().unwrap(),
            glibc: "2.28".parse().unwrap(),
            setuptools: None,
            arch: Vec::new(),
        }
    }

    #[test]
    fn the_newest_cuda_cell_comes_first_unless_the_flags_name_several() {
        let cells = [
            cell("2.5.1", Toolkit::Cuda, "12.9"),
            cell("2.5.1", Toolkit::Cuda, "13.0"),
            cell("2.10.0", Toolkit::Cuda, "12.9"),
            cell("2.10.0", Toolkit::Rocm, "7.1"),
        ];
        let order = candidates(&cells, &Axes::default()).unwrap();
        assert_eq!(order, [&cells[2], &cells[0], &cells[3]]);

        let flags = Axes { torch: "2.5,2.10".parse().ok(), ..Axes::default() };
        let error = candidates(&cells, &flags).unwrap_err();
        assert!(error.is::<InputError>() && error.to_string().contains("torch 2.5.1, 2.10.0"));
        assert_eq!(candidates(&cells[..2], &flags).unwrap(), [&cells[0]]);
    }
}
