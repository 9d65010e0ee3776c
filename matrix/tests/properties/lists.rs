use std::collections::BTreeMap;

use kernel_matrix_cells::{Axis, Catalog, Config, List, Selector, Version};
use proptest::prelude::*;

use crate::{releases, seeded, v};

fn resolved(offered: &[Version], list: &str) -> Option<Vec<Version>> {
    let catalog = Catalog { offered: [(Axis::Torch, offered.to_vec())].into(), ..<_>::default() };
    catalog.versions(Axis::Torch, &list.parse::<List<Selector>>().ok()?.0).ok()
}

fn numbers(version: &Version) -> Vec<u32> {
    version.to_string().split('.').map(|part| part.parse().unwrap()).collect()
}

fn item() -> impl Strategy<Value = String> {
    let version = r"2\.(1?[0-2]|[3-9])(\.[0-2])?";
    prop::string::string_regex(&format!(r"latest|{version}|{version}\.\.|\.\.{version}")).unwrap()
}

const LABEL: &str = r"(\+(cu1[0-9]{2}|cpu|rocm6\.2|cpu\.cxx11\.abi))?";

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_range_is_the_newest_of_each_series_between_its_ends(
        offered in releases(2),
        low in prop::collection::vec(0u32..13, 1..3),
        high in prop::collection::vec(0u32..13, 1..3),
    ) {
        let text = |end: &[u32]| end.iter().fold("2".to_owned(), |text, n| format!("{text}.{n}"));
        let mut newest = BTreeMap::new();
        for release in &offered {
            let parts = &numbers(release)[1..];
            if parts[..low.len()] >= low[..] && parts[..high.len()] <= high[..] {
                newest.insert(parts[0], release.clone());
            }
        }
        let expected = Some(Vec::from_iter(newest.into_values())).filter(|all| !all.is_empty());
        prop_assert_eq!(resolved(&offered, &format!("{}..{}", text(&low), text(&high))), expected);
    }

    #[test]
    fn a_list_is_the_union_of_its_items_in_any_order(
        offered in releases(2),
        items in prop::collection::vec(item(), 1..5),
    ) {
        let each: Option<Vec<_>> = items.iter().map(|item| resolved(&offered, item)).collect();
        let union = each.map(|each| {
            let mut all = each.concat();
            all.sort_by_key(numbers);
            all.dedup();
            all
        });
        prop_assert_eq!(&resolved(&offered, &items.join(",")), &union);
        let backwards: Vec<_> = items.iter().rev().cloned().collect();
        prop_assert_eq!(&resolved(&offered, &backwards.join(" ; ")), &union);
        // `plan` hands its jobs the exact releases, which must select themselves.
        if let Some(union) = union {
            let exact: Vec<_> = union.iter().map(Version::to_string).collect();
            prop_assert_eq!(resolved(&offered, &exact.join(",")), Some(union));
        }
    }

    #[test]
    fn a_local_label_never_hides_what_follows_it(
        (first, second) in (r"2\.[0-4](\.0)?", r"2\.[5-9](\.0)?"),
        labels in [LABEL, LABEL],
        joint in r"[ \t+&|:-]| - | to | and ",
    ) {
        let parse = |text: String| text.parse::<List<Selector>>().ok();
        let joined = |joint| parse(format!("{first}{}{joint}{second}{}", labels[0], labels[1]));
        prop_assert_eq!(joined(joint.as_str()), None);
        for joint in [",", ";", ".."] {
            prop_assert_eq!(joined(joint), Some(parse(format!("{first}{joint}{second}")).unwrap()));
        }
        prop_assert_eq!(parse(format!("{first}{}+", labels[0])), None);
    }

    #[test]
    fn an_item_is_written_as_it_was_read(text in item()) {
        prop_assert_eq!(text.parse::<Selector>().unwrap().to_string(), text);
    }

    #[test]
    fn every_spelling_is_one_version(major in 10u32..20, minor in 0u32..10, tag in "cu1[0-9]{2}|cpu|rocm6\\.2") {
        let plain = format!("{major}.{minor}");
        let spellings = [format!("v{plain}"), format!("cu{major}{minor}"), format!("{plain}+{tag}")];
        for text in spellings.into_iter().flat_map(|text| [text.to_uppercase(), text]) {
            let config = Config::parse(&format!("axes.cuda = ['{text}']")).unwrap();
            let axes = config.axes("quick", |_| ()).unwrap();
            prop_assert_eq!(axes.cuda, Some(List(vec![Selector::Prefix(v(&plain))])));
        }
    }
}
