//! A run that is still to be made, as a list, a GitHub job matrix or a Slurm job array.

use kernel_matrix_cells::{
    Axis, Cell,
    results::{CellReport, REPORT_FILE},
    shard,
};
use serde_json::json;

use crate::{
    Format,
    phrases::{count, describe, name, printable, shell_word},
};

pub struct Plan<'a> {
    pub cells: &'a [Cell],
    /// How many more a cover leaves unchecked.
    pub left_out: usize,
    pub shards: usize,
    /// The arguments of `matrix` that every shard gets.
    pub arguments: Vec<String>,
}

/// Where the jobs of an array run. Each path is absolute, and the same on every node.
pub struct Cluster<'a> {
    pub program: &'a str,
    pub folder: &'a str,
    pub out: &'a str,
    /// The arguments of `merge`, beside the shards and `--out`.
    pub merge: &'a [String],
}

impl Plan<'_> {
    /// Each shard's name, and the cells that it builds.
    fn parts(&self) -> Vec<(String, Vec<CellReport>)> {
        let blank = |cell: &Cell| {
            let mut report = CellReport::default();
            report.set_coordinates(&cell.coordinates());
            report
        };
        let part = |(index, positions): (usize, &Vec<usize>)| {
            let cells = positions.iter().map(|at| &self.cells[*at]);
            let built = cells.filter(|cell| shard::needs_building(cell)).map(blank);
            (format!("{}/{}", index + 1, self.shards), built.collect())
        };
        shard::split(self.cells, self.shards).iter().enumerate().map(part).collect()
    }

    /// What the cover leaves unchecked, if anything.
    pub fn note(&self) -> Option<String> {
        if self.left_out == 0 {
            return None;
        }
        let all = count(self.cells.len() + self.left_out, "cell");
        Some(format!("note: the pairwise cover leaves {} of {all} unchecked", self.left_out))
    }

    pub fn text(&self, program: &str) -> String {
        let (parts, mut text) = (self.parts(), String::new());
        let varies = |axis: &Axis| {
            let mut all = parts.iter().flat_map(|(_, cells)| cells).map(|cell| cell.version(*axis));
            all.next().is_some_and(|first| all.any(|other| other != first))
        };
        let varying: Vec<_> =
            [Axis::Python, Axis::Glibc, Axis::Setuptools].into_iter().filter(varies).collect();
        let hosts = |cell: &CellReport| -> String {
            let named = |axis: &Axis| Some(format!(", {axis} {}", cell.version(*axis)?));
            varying.iter().filter_map(named).collect()
        };
        for (shard, cells) in &parts {
            text += &format!("shard {shard}\n");
            text.extend(cells.iter().map(|cell| format!("  {}{}\n", name(cell), hosts(cell))));
        }
        let built: usize = parts.iter().map(|(_, cells)| cells.len()).sum();
        text.extend(self.note().map(|note| note + "\n"));
        printable(&format!(
            "{text}{} to build in {}, and {} unsupported\n\
             each shard: {program} matrix {} --shard I/{n} --out shards/I\n\
             and then: {program} merge shards\n",
            count(built, "cell"),
            count(self.shards, "shard"),
            self.cells.len() - built,
            shell_line(&self.arguments),
            n = self.shards,
        ))
    }

    /// A `strategy.matrix`, on one line.
    pub fn github(&self) -> String {
        let args = shell_line(&self.arguments);
        let job = |(shard, cells): &(String, Vec<CellReport>)| json!({"shard": shard, "name": describe(&Vec::from_iter(cells)), "args": args});
        let matrix = json!({"include": self.parts().iter().map(job).collect::<Vec<_>>()});
        // The runner would obey `##[` in its log.
        matrix.to_string().replace("##[", r"##\u005b")
    }

    /// A shell script that submits the array, and a merge that waits for it.
    pub fn slurm(&self, cluster: &Cluster<'_>) -> String {
        let [program, folder, out] = [cluster.program, cluster.folder, cluster.out].map(shell_word);
        let (arguments, merge, n) =
            (shell_line(&self.arguments), shell_line(cluster.merge), self.shards);
        let task = r#""$SLURM_ARRAY_TASK_ID""#;
        let shard =
            format!("{program} matrix {arguments} --shard {task}/{n} --out {out}/shards/{task}");
        let merge = format!("{program} merge {out}/shards --out {out} {merge}");
        // Slurm reads `%` and `\` in the name of a log, so there the job's shell has to open it.
        let job = |command: &str, for_slurm: &str, for_shell: &str| {
            let (log, redirect) = match cluster.out.contains(['%', '\\']) {
                true => ("/dev/null".to_owned(), format!(" >{out}/{for_shell} 2>&1")),
                false => (format!("{out}/{for_slurm}"), String::new()),
            };
            let wrap = shell_word(&format!("exec {}{redirect}", command.trim_end()));
            format!("--output={log} \"$@\" \\\n  --wrap={wrap}")
        };
        let shard = job(&shard, "shards/%a.log", &format!("shards/{task}.log"));
        let merge = job(&merge, "merge.log", "merge.log");
        let stale = Format::ALL.map(Format::file).join(" ");
        format!(
            r#"#!/bin/sh
# Written by `kernel-matrix plan`. It submits an array of {n} shards, and a merge that follows them.
# Its arguments go to sbatch, such as: --partition=cpu --cpus-per-task=8 --mem=32G --wait
set -eu

# No earlier run may stand in for a shard that is lost.
mkdir -p {out}/shards
cd {out}
rm -f {stale} shards/*/{REPORT_FILE}
echo 'Signature: 8a477f597d28d172789f06886806bc55' >shards/CACHEDIR.TAG
cd {folder}

# With --wait, sbatch fails when a shard does. The merge follows however the shards end.
array=$(sbatch --parsable --job-name=kernel-matrix --array=1-{n} {shard}) || [ -n "$array" ]
array=${{array%%;*}}
echo "Submitted the shards as job array $array"
sbatch --job-name=kernel-matrix-merge --dependency="afterany:$array" {merge}
"#
        )
    }
}

fn shell_line(argv: &[String]) -> String {
    argv.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")
}
