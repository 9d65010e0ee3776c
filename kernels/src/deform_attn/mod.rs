//! Turns each row of the table into inputs, expected outputs and calls.

mod reference;
mod table;

use std::fmt;

use kernel_matrix_tensors::Tensor;

use self::reference::{Inputs, Sizes};
use crate::bindings::{abi, dtype_code};
use crate::random::Random;
use crate::{Addresses, Array, Case, Dtype, Expected, Problem};

struct Spec {
    name: &'static str,
    sizes: Sizes,
    locations: Locations,
    dtypes: &'static [Dtypes],
    also_unaligned: bool,
}

#[derive(Clone, Copy)]
enum Locations {
    /// Anywhere on the map, or a little outside it.
    Scattered,
    /// In one small part of the map.
    Clustered,
    /// On and around its edges and pixel centres, far outside it, and not finite. These are exact
    /// only where the map's sides are powers of two.
    Borders,
}

#[derive(Clone, Copy)]
struct Dtypes {
    value: Dtype,
    locations: Dtype,
    weights: Dtype,
}

impl fmt::Display for Dtypes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { value, locations, weights } = self;
        if locations == value && weights == value {
            write!(f, "{value}")
        } else {
            write!(f, "{value}+{locations}+{weights}")
        }
    }
}

pub(crate) fn problems() -> impl Iterator<Item = Problem> {
    table::SPECS.iter().map(Spec::problem)
}

impl Spec {
    fn problem(&self) -> Problem {
        let sizes = self.sizes;
        let inputs = self.draw();
        let (solved, bounds) = (inputs.solve(), inputs.error_bounds());
        let levels = sizes.levels;
        let shapes = levels.iter().flat_map(|level| [level.height as f64, level.width as f64]);
        let starts = levels.iter().map(|level| level.start as f64);
        let described: Vec<String> = levels
            .iter()
            .map(|level| format!("{}x{} from {}", level.height, level.width, level.start))
            .collect();

        let mut cases = Vec::new();
        for direction in [Self::forward, Self::backward] {
            for &dtypes in self.dtypes {
                cases.push(direction(self, dtypes));
                if self.also_unaligned {
                    cases.push(direction(self, dtypes).unaligned());
                }
            }
        }
        Problem {
            kernel: "deform_attn",
            name: self.name,
            cases,
            settings: format!("levels {}", described.join(", ")),
            inputs: vec![
                Tensor::from_f64("value", &sizes.value(), inputs.value),
                Tensor::from_f64("shapes", &[levels.len(), 2], shapes.collect()),
                Tensor::from_f64("starts", &[levels.len()], starts.collect()),
                Tensor::from_f64("locations", &sizes.locations(), inputs.locations),
                Tensor::from_f64("weights", &sizes.weights(), inputs.weights),
                Tensor::from_f64("grad_output", &sizes.output(), inputs.grad_output),
            ],
            outputs: vec![
                Expected::new("output", &sizes.output(), solved.output, bounds.output),
                Expected::new("grad_value", &sizes.value(), solved.grad_value, bounds.grad_value),
                Expected::new(
                    "grad_locations",
                    &sizes.locations(),
                    solved.grad_locations,
                    bounds.grad_locations,
                ),
                Expected::new(
                    "grad_weights",
                    &sizes.weights(),
                    solved.grad_weights,
                    bounds.grad_weights,
                ),
            ],
        }
    }

    fn draw(&self) -> Inputs {
        let sizes = self.sizes;
        let mut random = Random::named(self.name);
        let all = |of: fn(&Dtypes) -> Dtype| self.dtypes.iter().map(of).collect::<Vec<_>>();
        let locations = match self.locations {
            Locations::Scattered => {
                random.fill(&sizes.locations(), -0.15, 1.15, &all(|d| d.locations))
            }
            Locations::Clustered => {
                random.fill(&sizes.locations(), 0.5, 0.75, &all(|d| d.locations))
            }
            Locations::Borders => (0..sizes.locations().iter().product())
                .map(|coordinate| border_location(&mut random, sizes.extent(coordinate)))
                .collect(),
        };
        Inputs {
            sizes,
            locations,
            value: random.fill(&sizes.value(), -2.0, 2.0, &all(|d| d.value)),
            weights: random.fill(&sizes.weights(), -0.5, 1.0, &all(|d| d.weights)),
            grad_output: random.fill(&sizes.output(), -1.0, 1.0, &all(|d| d.value)),
        }
    }

    fn forward(&self, dtypes: Dtypes) -> Case {
        let sizes = self.sizes;
        let mut arrays = input_arrays(dtypes);
        arrays.push(Array::output("output", dtypes.value));
        let name = format!("{}/forward/{dtypes}", self.name);
        Case::new(name, "km_deform_attn_forward", dtypes.value, arrays, move |at| {
            abi::km_deform_attn_forward_args {
                inputs: input_args(sizes, dtypes, at),
                output: at.of("output"),
            }
        })
    }

    fn backward(&self, dtypes: Dtypes) -> Case {
        let sizes = self.sizes;
        let mut arrays = input_arrays(dtypes);
        arrays.extend([
            Array::input("grad_output", dtypes.value),
            Array::output("grad_value", dtypes.value),
            Array::output("grad_locations", dtypes.locations),
            Array::output("grad_weights", dtypes.weights),
        ]);
        let name = format!("{}/backward/{dtypes}", self.name);
        let fill_args = move |at: &Addresses| backward_args(input_args(sizes, dtypes, at), at);
        Case::new(name, "km_deform_attn_backward", dtypes.value, arrays, fill_args).with_workspace()
    }
}

fn border_location(random: &mut Random, extent: f64) -> f64 {
    let last = extent - 1.0;
    let near =
        [-1.25, -1.0, -0.75, -0.5, 0.0, 0.25, last - 0.25, last, last + 0.5, last + 0.75, extent];
    let near = near.map(|pixel| (pixel + 0.5) / extent);
    let far = random.pick(&[-4096.0, 32768.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN]);
    random.pick(&[&near[..], &[far]].concat())
}

fn input_arrays(dtypes: Dtypes) -> Vec<Array> {
    vec![
        Array::input("value", dtypes.value),
        Array::input("shapes", Dtype::I64),
        Array::input("starts", Dtype::I64),
        Array::input("locations", dtypes.locations),
        Array::input("weights", dtypes.weights),
    ]
}

pub(crate) fn backward_args(
    inputs: abi::km_deform_attn_inputs,
    at: &Addresses,
) -> abi::km_deform_attn_backward_args {
    abi::km_deform_attn_backward_args {
        inputs,
        grad_output: at.of("grad_output"),
        grad_value: at.of("grad_value"),
        grad_sampling_locations: at.of("grad_locations"),
        grad_attention_weights: at.of("grad_weights"),
        workspace: at.of(Addresses::WORKSPACE),
        workspace_bytes: at.workspace_bytes,
    }
}

fn input_args(sizes: Sizes, dtypes: Dtypes, at: &Addresses) -> abi::km_deform_attn_inputs {
    abi::km_deform_attn_inputs {
        value_dtype: dtype_code(dtypes.value),
        location_dtype: dtype_code(dtypes.locations),
        weight_dtype: dtype_code(dtypes.weights),
        batch: sizes.batch as i64,
        positions: sizes.positions() as i64,
        heads: sizes.heads as i64,
        channels: sizes.channels as i64,
        queries: sizes.queries as i64,
        levels: sizes.levels.len() as i64,
        points: sizes.points as i64,
        value: at.of("value"),
        spatial_shapes: at.of("shapes"),
        level_start_index: at.of("starts"),
        sampling_locations: at.of("locations"),
        attention_weights: at.of("weights"),
    }
}
