//! The table of the instructions that are executed.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::syntax::types::Type;

/// Modifiers of caching, scope and ordering, which are accepted on any form.
pub const QUALIFIERS: &[&str] = &[
    "weak",
    "volatile",
    "relaxed",
    "acquire",
    "release",
    "acq_rel",
    "sc",
    "cta",
    "cluster",
    "gpu",
    "gl",
    "sys",
    "nc",
    "ca",
    "cg",
    "cs",
    "lu",
    "cv",
    "wb",
    "wt",
    "L1::evict_normal",
    "L1::evict_unchanged",
    "L1::evict_first",
    "L1::evict_last",
    "L1::no_allocate",
    "L2::evict_normal",
    "L2::evict_first",
    "L2::evict_last",
    "L2::64B",
    "L2::128B",
    "L2::256B",
    "L2::cache_hint",
];

/// An opcode with its modifiers, but for [`QUALIFIERS`].
#[derive(Debug)]
pub struct Form {
    pub opcode: String,
    pub family: Family,
    /// The types of the result and the inputs, if it is a function of registers alone.
    pub operands: Vec<Type>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Integer,
    Float,
    Compare,
    Convert,
    Memory,
    Atomic,
    Warp,
    Matrix,
    Wmma,
    Wgmma,
    Mbarrier,
    Bulk,
    Cluster,
    Texture,
    Address,
    Control,
}

impl Form {
    /// The types in its opcode.
    pub fn types(&self) -> Vec<Type> {
        self.opcode.split('.').filter_map(Type::named).collect()
    }

    /// The three numbers of a modifier such as `m16n8k32`.
    pub fn shape(&self) -> Option<[usize; 3]> {
        self.opcode.split('.').find_map(|part| {
            let (m, rest) = part.strip_prefix('m')?.split_once('n')?;
            let (n, k) = rest.split_once('k')?;
            Some([m.parse().ok()?, n.parse().ok()?, k.parse().ok()?])
        })
    }
}

/// Every form that is executed.
pub fn forms() -> &'static [Form] {
    static FORMS: LazyLock<Vec<Form>> = LazyLock::new(read_table);
    &FORMS
}

pub(super) fn find(opcode: &str) -> Option<&'static Form> {
    static INDEX: LazyLock<HashMap<Vec<&str>, &Form>> =
        LazyLock::new(|| forms().iter().map(|form| (key(&form.opcode), form)).collect());
    let index: &HashMap<Vec<&str>, &'static Form> = &INDEX;
    index.get(&key(opcode)).copied()
}

/// The name and the modifiers, without a suffix that only spells out the default.
pub(super) fn parts(opcode: &str) -> impl Iterator<Item = &str> {
    opcode.split('.').map(|part| match part {
        "shared::cta" => "shared",
        // An address tells which block of the cluster it is in.
        "shared::cluster" if !opcode.starts_with("isspacep") => "shared",
        "param::entry" | "param::func" => "param",
        other => other,
    })
}

/// ptxas takes modifiers in any order, but for the types and the layouts.
fn key(opcode: &str) -> Vec<&str> {
    let is_kept =
        |part: &&str| !QUALIFIERS.contains(part) || *part == "cluster" && opcode.starts_with("bar");
    let mut key: Vec<_> = parts(opcode).filter(is_kept).collect();
    if let Some(modifiers) = key.get_mut(1..) {
        modifiers.sort_by_key(|&part| match part {
            "row" | "col" => "row",
            _ if Type::named(part).is_some() => "",
            _ => part,
        });
    }
    key
}

fn read_table() -> Vec<Form> {
    let (mut forms, mut family) = (Vec::new(), Family::Integer);
    for line in include_str!("forms.txt").lines() {
        let mut words = line.split_whitespace();
        match words.next().unwrap_or("#") {
            "#" | "[integer]" => {}
            "[float]" => family = Family::Float,
            "[compare]" => family = Family::Compare,
            "[convert]" => family = Family::Convert,
            "[memory]" => family = Family::Memory,
            "[atomic]" => family = Family::Atomic,
            "[warp]" => family = Family::Warp,
            "[matrix]" => family = Family::Matrix,
            "[wmma]" => family = Family::Wmma,
            "[wgmma]" => family = Family::Wgmma,
            "[mbarrier]" => family = Family::Mbarrier,
            "[bulk]" => family = Family::Bulk,
            "[cluster]" => family = Family::Cluster,
            "[texture]" => family = Family::Texture,
            "[address]" => family = Family::Address,
            "[control]" => family = Family::Control,
            pattern => forms.extend(expand(pattern).into_iter().map(|opcode| {
                let mut form = Form { opcode, family, operands: Vec::new() };
                let types = form.types();
                form.operands = words.clone().map(|word| operand(word, &types)).collect();
                form
            })),
        }
    }
    forms
}

fn expand(pattern: &str) -> Vec<String> {
    let Some((before, rest)) = pattern.split_once('{') else { return vec![pattern.to_owned()] };
    let (choices, after) = rest.split_once('}').expect("the table's braces are closed");
    let (ends, mut opcodes) = (expand(after), Vec::new());
    for choice in choices.split(',') {
        opcodes.extend(ends.iter().map(|end| [before, choice, end].concat()));
    }
    opcodes
}

fn operand(word: &str, types: &[Type]) -> Type {
    match (word, types[types.len() - 1]) {
        ("D", _) => types[0],
        ("T", last) => last,
        ("W", Type::U16) => Type::U32,
        ("W", Type::S16) => Type::S32,
        ("W", Type::U32) => Type::U64,
        ("W", Type::S32) => Type::S64,
        _ => Type::named(word).expect("the table names only known types"),
    }
}
