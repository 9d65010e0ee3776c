//! Turns each row of the table into inputs, expected outputs and calls.

mod reference;
mod table;

use kernel_matrix_tensors::Tensor;

use self::reference::Inputs;
use crate::bindings::{abi, dtype_code};
use crate::random::Random;
use crate::{Array, Case, Dtype, Expected, Problem, Role};

struct Spec {
    name: &'static str,
    sizes: Sizes,
    layout: Layout,
    input: Input,
    statistics: Statistics,
    dtypes: &'static [Dtype],
    also_in_place: bool,
    also_unaligned: bool,
    /// Whether to see bad statistics and an unsupported dtype refused too.
    also_refusals: bool,
}

#[derive(Clone, Copy)]
struct Sizes {
    batch: usize,
    channels: usize,
    pixels: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Layout {
    Nchw,
    Nhwc,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Input {
    Image,
    /// An image in which some values are infinite.
    Infinities,
    /// An image of bytes, for the fused form.
    Bytes,
    /// The backward pass, which is the same operation with a mean of zero.
    Gradient,
}

#[derive(Clone, Copy)]
enum Statistics {
    EachChannel,
    OneMean,
    OneStddev,
    OneOfEach,
}

pub(crate) fn problems() -> impl Iterator<Item = Problem> {
    table::SPECS.iter().map(Spec::problem)
}

impl Sizes {
    fn shape(self, layout: Layout) -> [usize; 3] {
        match layout {
            Layout::Nchw => [self.batch, self.channels, self.pixels],
            Layout::Nhwc => [self.batch, self.pixels, self.channels],
        }
    }
}

impl Spec {
    fn problem(&self) -> Problem {
        let Self { sizes, layout, .. } = *self;
        let [mean, stddev, input] = self.draw();
        let fused = self.input == Input::Bytes;
        let inputs = Inputs { sizes, layout, fused, mean: &mean, stddev: &stddev, input: &input };
        let output = inputs.solve();
        let bounds = inputs.error_bounds(&output);
        let output_layout = inputs.output_layout();
        Problem {
            kernel: "normalize",
            name: self.name,
            cases: self.cases(&mean, &stddev),
            settings: format!("{layout:?} to {output_layout:?}").to_lowercase(),
            inputs: vec![
                Tensor::from_f64("input", &sizes.shape(layout), input),
                Tensor::from_f64("mean", &[mean.len()], mean),
                Tensor::from_f64("stddev", &[stddev.len()], stddev),
            ],
            outputs: vec![Expected::new("output", &sizes.shape(output_layout), output, bounds)],
        }
    }

    fn draw(&self) -> [Vec<f64>; 3] {
        let mut random = Random::named(self.name);
        let channels = self.sizes.channels;
        let (means, stddevs) = match self.statistics {
            Statistics::EachChannel => (channels, channels),
            Statistics::OneMean => (1, channels),
            Statistics::OneStddev => (channels, 1),
            Statistics::OneOfEach => (1, 1),
        };
        let mut mean = random.fill(&[means], 0.25, 0.75, &[Dtype::F32]);
        let mut stddev = random.fill(&[stddevs], 0.125, 1.5, &[Dtype::F32]);
        stddev.iter_mut().skip(3).step_by(4).for_each(|value| *value = -*value);

        let shape = self.sizes.shape(self.layout);
        let mut input = match self.input {
            Input::Bytes => random.fill(&shape, 0.0, 256.0, &[Dtype::F64]),
            _ => random.fill(&shape, -0.5, 1.5, self.dtypes),
        };
        match self.input {
            Input::Image => {}
            Input::Infinities => {
                input.iter_mut().step_by(4).for_each(|x| *x = f64::INFINITY.copysign(*x))
            }
            Input::Bytes => input.iter_mut().for_each(|x| *x = x.floor()),
            Input::Gradient => mean = vec![0.0],
        }
        [mean, stddev, input]
    }

    fn cases(&self, mean: &[f64], stddev: &[f64]) -> Vec<Case> {
        let mut cases = Vec::new();
        for &dtype in self.dtypes {
            let case = |variation, role| self.case(variation, dtype, role, mean, stddev);
            cases.push(case("", Role::Output));
            if self.also_in_place {
                cases.push(case("/in-place", Role::InPlace("input")));
            }
            if self.also_unaligned {
                cases.push(case("", Role::Output).unaligned());
            }
        }
        if self.also_refusals {
            let case = |variation, dtype, mean, stddev| {
                self.case(variation, dtype, Role::Output, mean, stddev)
            };
            let ends_in_zero = [&stddev[1..], &[0.0]].concat();
            cases.extend([
                case("/refuses-zero-stddev", Dtype::F32, mean, &ends_in_zero)
                    .refused(abi::KM_INVALID_ARGUMENT),
                case("/refuses-wrong-count", Dtype::F32, &mean[1..], stddev)
                    .refused(abi::KM_INVALID_ARGUMENT),
                case("/refuses-dtype", Dtype::F64, mean, stddev).refused(abi::KM_UNSUPPORTED_DTYPE),
            ]);
        }
        cases
    }

    fn case(
        &self,
        variation: &str,
        dtype: Dtype,
        role: Role,
        mean: &[f64],
        stddev: &[f64],
    ) -> Case {
        let Sizes { batch, channels, pixels } = self.sizes;
        let (operation, direction, input_dtype) = match self.input {
            Input::Image | Input::Infinities => ("km_normalize", "forward", dtype),
            Input::Gradient => ("km_normalize", "backward", dtype),
            Input::Bytes => ("km_normalize_u8", "forward", Dtype::U8),
        };
        let layout = match self.layout {
            Layout::Nchw => abi::KM_NCHW,
            Layout::Nhwc => abi::KM_NHWC,
        };
        let in_place = role != Role::Output;
        let mut arrays = vec![Array { name: "output", dtype, role }];
        if !in_place {
            arrays.push(Array::input("input", input_dtype));
        }
        let [mean, stddev] =
            [mean, stddev].map(|values| values.iter().map(|&x| x as f32).collect::<Vec<_>>());

        let name = format!("{}/{direction}/{dtype}{variation}", self.name);
        Case::new(name, operation, dtype, arrays, move |at| abi::km_normalize_args {
            dtype: dtype_code(dtype),
            layout: layout as i32,
            batch: batch as i64,
            channels: channels as i64,
            pixels: pixels as i64,
            mean: mean.as_ptr(),
            mean_count: mean.len() as i64,
            stddev: stddev.as_ptr(),
            stddev_count: stddev.len() as i64,
            input: at.of(if in_place { "output" } else { "input" }),
            output: at.of("output"),
        })
    }
}
