//! Each test plants one bug in a copy of the host code, and names the cases that must catch it.

mod common;

use common::{Subject, assert_all, named};
use kernel_matrix_cells::results::{CaseStatus, Executor};

/// `cases` is a prefix of `kernel/case`, and `words` are part of each one's reason.
#[track_caller]
fn check(file: &str, old: &str, new: &str, cases: &str, words: &str) {
    let subject = Subject::new();
    subject.edit(file, old, new);
    let kernel = cases.split('/').next().unwrap();
    let results = subject.run(Executor::Cpu, &subject.host_library(&[kernel], &[]));
    assert_all(named(&results, cases), CaseStatus::Fail, words);
}

macro_rules! faults {
    ($($name:ident: $file:expr, $old:expr => $new:expr, $cases:expr, $words:expr;)*) => {$(
        #[test]
        fn $name() {
            check($file, $old, $new, $cases, $words);
        }
    )*};
}

const ATTENTION: &str = "deform_attn/deform_attn_cpu.cpp";
const SAMPLING: &str = "deform_attn/sampling.h";
const STEPS: &str = "sinkhorn/steps.h";
const NORMALIZE: &str = "normalize/normalize_cpu.cpp";
const PIXEL: &str = "normalize/pixel.h";

faults! {
    wrong_half_pixel_offset: SAMPLING, "x, width, W(-0.5)" => "x, width, W(0)",
        "deform_attn/odd-sizes/", "tolerance";
    half_pixel_offset_off_by_a_thousandth: SAMPLING, "y, height, W(-0.5)" => "y, height, W(-0.499)",
        "deform_attn/odd-sizes/", "tolerance";
    border_left_out: SAMPLING, "px >= -1" => "px > -1",
        "deform_attn/borders/backward/", "grad_locations[";
    gradient_scaled_by_the_wrong_side: SAMPLING, "(level.width) * sums.by_x" => "(level.height) * sums.by_x",
        "deform_attn/odd-sizes/backward/", "grad_locations[";
    f64_through_f32: SAMPLING, "s = px - left" => "s = float(px - left)",
        "deform_attn/full-f64/", "tolerance";
    sums_kept_in_16_bits: ATTENTION, "sample.coefficient(k);" =>
        "sample.coefficient(k); T t; auto& sum = sums[sample.corners[k] + channel]; store(&t, sum); sum = widen(t);",
        "deform_attn/crowded/backward/f16", "grad_value[";
    workspace_not_cleared: ATTENTION, "sums[i] = 0;" => ";",
        "deform_attn/odd-sizes/backward/", "got NaN";
    read_past_the_end: SAMPLING, "r < level.height" => "r <= level.height",
        "deform_attn/71-channels/forward/", "got NaN";
    accumulation_past_the_end: ATTENTION, "sums[i] = 0;" => "sums[i] = 0; if (values) sums[values] += 1e-20f;",
        "deform_attn/odd-sizes/backward/f16", "wrote past the end of `workspace`";

    transposed_cost: STEPS, "cost)[i * args.target_bins + j]" => "cost)[j * args.source_bins + i]",
        "sinkhorn/one-iteration/", "distance[0]";
    no_guard_for_an_all_infinite_row: STEPS, "if (shift == T(-INFINITY)) shift = 0;" => "",
        "sinkhorn/unreachable-bins/", "got NaN";
    log_sum_not_shifted: STEPS, "shift = Team::largest(shift);" => "shift = 0;",
        "sinkhorn/small-epsilon/forward/f32", "tolerance";
    negative_mass_kept: STEPS, "x < 0 ? T(0) : x" => "x",
        "sinkhorn/empty-bins/", "distance[";
    threshold_ignored: STEPS, "args.threshold > 0 &&" => "false &&",
        "sinkhorn/late-stop/", "iterations[";
    one_term_of_a_long_sum_dropped: STEPS, "i < count; i += Team::kLanes) sum += k[i] * x[i]" =>
        "i < count; i += Team::kLanes) sum += i == 256 ? 0 : k[i] * x[i]",
        "sinkhorn/several-blocks/forward/f32/scaling", "tolerance";
    potentials_not_centred: STEPS, "(log_of(scalings[i]) - mean)" => "log_of(scalings[i])",
        "sinkhorn/batch-20/", "source_potential[";

    swapped_channels: NORMALIZE, "mean_of(args, c)" => "mean_of(args, extents.channels - 1 - c)",
        "normalize/nhwc-odd-sizes/", "output[0,0,0]: got ";
    unwritten_tail: NORMALIZE, "i < extents.inner" => "i < extents.inner / 4 * 4",
        "normalize/u8-odd-sizes/", "output[0,0,32]: got NaN (never written";
    one_nan: PIXEL, "(x - mean) / stddev" => "at == 4000 ? NAN : (x - mean) / stddev",
        "normalize/nchw-several-blocks/", "(1 of 4112 elements wrong)";
    one_infinity: PIXEL, "(x - mean) / stddev" => "at == 7 ? INFINITY : (x - mean) / stddev",
        "normalize/batch-20/", "got inf";
    off_by_four_ulps: PIXEL, "(x - mean) / stddev" => "(x - mean) / stddev * (1 + 0x1p-21f)",
        "normalize/full-f32/", "tolerance";
    bytes_over_256: PIXEL, "255.0f" => "256.0f",
        "normalize/u8-odd-sizes/", "tolerance";
    write_past_the_end: NORMALIZE, "  const Extents extents" =>
        "static_cast<Out*>(args.output)[element_count(args)] = {}; const Extents extents",
        "normalize/nhwc-odd-sizes/", "wrote past the end of `output`";
    write_before_the_start: NORMALIZE, "  const Extents extents" =>
        "static_cast<Out*>(args.output)[-1] = {}; const Extents extents",
        "normalize/nhwc-odd-sizes/", "before the start of `output`";
    input_overwritten: PIXEL, "(x - mean) / stddev);" => "(x - mean) / stddev); const_cast<In*>(input)[0] = {};",
        "normalize/batch-20/", "of `input`, which it must not write";
    arguments_not_checked: NORMALIZE, "KM_TRY(check(args, /*from_u8=*/false));" => "",
        "normalize/nchw-odd-sizes/forward/f32/refuses-zero", "accepted arguments that it must refuse";
}
