//! Building only the lowest and the highest of a command's architectures.

use std::collections::BTreeSet;

use lazy_regex::{Captures, regex};

use super::plan::Plan;
use crate::cell::Findings;

/// Says what that leaves unchecked.
pub(crate) fn keep_arch_ends(plan: &mut Plan, findings: &mut Findings) {
    let mut left_out = BTreeSet::new();
    for step in plan.artifacts.iter_mut().flat_map(|artifact| &mut artifact.steps) {
        let mut line = step.command.line().to_owned();
        left_out.extend(keep_ends(&mut line));
        step.command = line.into();
    }
    if !left_out.is_empty() {
        let names = Vec::from_iter(left_out).join(", ");
        findings.partial(format!("--arch-ends left {names} unchecked"));
    }
}

/// Removes the options of the architectures in between, and names those.
fn keep_ends(command: &mut String) -> BTreeSet<String> {
    let options = regex!(
        r#"\s'?(?:(?:-gencode|--generate-code)[= ]'?arch=compute_(\d+[af]?),code=[\w\[\],"]+|--offload-arch=gfx([0-9a-f]+))'?"#
    );
    // A suffix, as in sm_90a, makes a later architecture than the plain number.
    let place = |found: &Captures<'_>| match (found.get(1), found.get(2)) {
        (Some(sm), _) => {
            let number = sm.as_str().trim_end_matches(['a', 'f']).parse().unwrap_or(0);
            (number, format!("sm_{}", sm.as_str()))
        }
        (None, gfx) => {
            let gfx = gfx.map_or("", |gfx| gfx.as_str());
            (u32::from_str_radix(gfx, 16).unwrap_or(0), format!("gfx{gfx}"))
        }
    };
    let is_whole = |found: &Captures<'_>| {
        let end = found.get(0).map_or(0, |all| all.end());
        found[0].matches('\'').count().is_multiple_of(2)
            && command[end..].chars().next().is_none_or(char::is_whitespace)
    };
    let mut between: BTreeSet<_> = options.captures_iter(command).map(|f| place(&f)).collect();
    between.pop_first();
    between.pop_last();
    let mut left_out = BTreeSet::new();
    let shorter = options.replace_all(command, |found: &Captures<'_>| {
        if !(between.contains(&place(found)) && is_whole(found)) {
            return found[0].to_owned();
        }
        left_out.insert(place(found).1);
        String::new()
    });
    *command = shorter.into_owned();
    left_out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(before: &str, after: &str, left_out: &[&str]) {
        let mut command = before.to_owned();
        assert_eq!(Vec::from_iter(keep_ends(&mut command)), left_out);
        assert_eq!(command, after);
    }

    #[test]
    fn the_ends_are_those_by_number_in_any_spelling() {
        check(
            "nvcc -gencode=arch=compute_100,code=sm_100 -gencode arch=compute_90a,code=sm_90a \
             '-gencode=arch=compute_80,code=[sm_80,compute_80]' -gencode=arch=compute_75,code=sm_75",
            "nvcc -gencode=arch=compute_100,code=sm_100 -gencode=arch=compute_75,code=sm_75",
            &["sm_80", "sm_90a"],
        );
        check(
            "hipcc --offload-arch=gfx1100 --offload-arch=gfx942 --offload-arch=gfx90a -c",
            "hipcc --offload-arch=gfx1100 --offload-arch=gfx90a -c",
            &["gfx942"],
        );
        let two = "nvcc -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90";
        check(two, two, &[]);
    }
}
