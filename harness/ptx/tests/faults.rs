//! Runs the kernels of `programs/faults.cu`, whose comments say how each must end.

use kernel_matrix_ptx::{Device, FaultKind, Launch, Module, Stats, Stop};

const SOURCE: &str = include_str!("programs/faults.cu");
const PTX: &str = include_str!("programs/faults.ptx");

fn run(module: &Module, kernel: &str) -> Result<Stats, Stop> {
    let mut device = Device::new();
    device.set_budget(1 << 22);
    let buffers = ["in", "out"].map(|name| device.allocate(name, 512, 0));
    device.write(buffers[0], &Vec::from_iter((0..128).flat_map(i32::to_le_bytes))).unwrap();
    let arguments = buffers.map(|address| address.to_le_bytes().into()).into();
    let (grid, block) = ([2, 1, 1], [64, 1, 1]);
    let launch = Launch { grid, block, dynamic_shared: 256, arguments, ..Launch::default() };
    device.launch(module, kernel, &launch)
}

/// The number of the first line from `start` on that contains `text`.
fn line_of(text: &str, start: usize) -> u32 {
    (1 + start + SOURCE.lines().skip(start).position(|line| line.contains(text)).unwrap()) as u32
}

#[test]
fn each_kernel_ends_as_its_comment_says() {
    let (module, mut failures, mut count) = (Module::parse(PTX).unwrap(), Vec::new(), 0);
    for (index, line) in SOURCE.lines().enumerate() {
        let Some((kernel, rest)) =
            line.strip_prefix("KERNEL(").and_then(|rest| rest.split_once(')'))
        else {
            continue;
        };
        let expected = rest.split_once("// ").unwrap().1;
        let (verdict, words) = expected.split_once(": ").unwrap_or((expected, ""));
        let outcome = run(&module, kernel);
        let holds = match &outcome {
            Ok(_) => verdict == "passes",
            Err(Stop::Unsupported(what)) => verdict == "not run" && what.contains(words),
            Err(Stop::Fault(fault)) => {
                verdict == format!("{:?}", fault.kind)
                    && fault.message.contains(words)
                    && fault.place.as_ref().is_some_and(|place| {
                        let own = (place.file.clone(), place.line);
                        *place.inlined_at.last().unwrap_or(&own)
                            == ("faults.cu".into(), line_of("// here", index))
                    })
            }
        };
        failures
            .extend((!holds).then(|| format!("{kernel}: expected {expected}, got {outcome:?}")));
        count += 1;
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert_eq!(count + 1, module.kernels().count(), "run `programs/compile`");
}

#[test]
fn a_place_lists_inlined_and_real_callers() {
    let Err(Stop::Fault(fault)) = run(&Module::parse(PTX).unwrap(), "nested") else { panic!() };
    let place = fault.place.unwrap();
    assert_eq!((&*place.file, place.line), ("faults.cu", line_of("int fetch(", 0)));
    let callers = ["int outer(", "void nested("].map(|text| ("faults.cu".into(), line_of(text, 0)));
    assert_eq!(place.inlined_at, callers);
}

#[test]
fn code_without_lines_has_faults_without_a_place() {
    let lines: Vec<_> = PTX.lines().filter(|line| !line.trim().starts_with(".loc\t")).collect();
    let module = Module::parse(&lines.join("\n")).unwrap();
    let Err(Stop::Fault(fault)) = run(&module, "read_after_write") else { panic!() };
    assert_eq!((fault.kind, fault.place), (FaultKind::Race, None));
}

#[test]
fn a_kernel_lists_what_it_would_lack() {
    let module = Module::parse(PTX).unwrap();
    let lacking = |kernel| module.kernel(kernel).unwrap().unsupported();
    assert_eq!(lacking("lacking_instruction_unreached"), ["the instruction `pmevent`"]);
    assert_eq!(lacking("allocates"), ["the external function `malloc`"]);
    assert_eq!(lacking("assertion_holds"), [""; 0]);
}
