//! Global memory as the host sees it, and launches.

use std::sync::Arc;

use crate::memory::{Cell, FUNCTIONS, Global, Word};
use crate::module::Source;
use crate::syntax::Symbol;
use crate::syntax::types::Space;
use crate::{Fault, FaultKind, Module, Stop, run};

/// The instructions that the warps of one block may execute between them.
const BUDGET: u64 = 1 << 26;

/// A GPU's global memory, on which kernels run.
pub struct Device {
    global: Global,
    modules: Vec<Loaded>,
    budget: u64,
}

struct Loaded {
    source: Arc<Source>,
    /// The address of each variable that is in global memory, or zero.
    addresses: Vec<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared: usize,
    /// `cudaFuncAttributeMaxDynamicSharedMemorySize`. Without it, a block has 48 KiB in all.
    pub max_dynamic_shared: Option<usize>,
    /// The bytes of each parameter.
    pub arguments: Vec<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    /// Instructions of PTX, counted once for each thread that reached them.
    pub thread_instructions: u64,
}

impl Default for Device {
    fn default() -> Self {
        Self::new()
    }
}

impl Device {
    pub fn new() -> Device {
        Device { global: Global::default(), modules: Vec::new(), budget: BUDGET }
    }

    /// Sets the number of warp instructions after which a block is given up as too long.
    pub fn set_budget(&mut self, instructions: u64) {
        self.budget = instructions.min(1 << 30);
    }

    /// Unwritten memory, `skew` bytes past a multiple of 256, which faults call `name`.
    ///
    /// What is used of it takes twice its size on the host.
    pub fn allocate(&mut self, name: &str, bytes: usize, skew: usize) -> u64 {
        self.global.allocate(name, bytes, skew).address()
    }

    pub fn free(&mut self, address: u64) -> Result<(), Fault> {
        match self.global.near_mut(address) {
            Some(near) if near.address() == address && near.cells.is_some() => {
                near.cells = None;
                Ok(())
            }
            _ => {
                let message = format!("the host frees {}", self.global.describe(address));
                Err(Fault::new(FaultKind::OutOfBounds, message))
            }
        }
    }

    /// Whether an address is this device's and not the host's. It may be freed or out of bounds.
    pub fn owns(&self, address: u64) -> bool {
        self.global.near(address).is_some()
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Fault> {
        let range = self.range("writes", address, bytes.len())?;
        range.write(|index| (bytes[index], 0));
        Ok(())
    }

    pub fn fill(&mut self, address: u64, byte: u8, count: usize) -> Result<(), Fault> {
        self.range("fills", address, count)?.write(|_| (byte, 0));
        Ok(())
    }

    /// What is unwritten in the source becomes so in the target.
    pub fn copy(&mut self, to: u64, from: u64, count: usize) -> Result<(), Fault> {
        let source = self.range("copies", from, count)?;
        let bytes: Vec<_> = (0..count).map(|index| source.byte(index)).collect();
        self.range("overwrites", to, count)?.write(|index| bytes[index]);
        Ok(())
    }

    /// Unwritten bytes read as 0xff.
    pub fn read(&self, address: u64, into: &mut [u8]) -> Result<(), Fault> {
        let range = self.range("reads", address, into.len())?;
        into.iter_mut().enumerate().for_each(|(index, byte)| *byte = range.byte(index).0);
        Ok(())
    }

    /// The offset of the first byte that is unwritten, or out of bounds.
    pub fn first_unwritten(&self, address: u64, count: usize) -> Option<usize> {
        let end = self.global.near(address).map_or(0, |near| near.address() + near.size as u64);
        let inside = count.min(end.saturating_sub(address) as usize);
        let Ok(range) = self.range("reads", address, inside) else { return Some(0) };
        (0..count).find(|&index| index >= inside || range.byte(index).1 != 0)
    }

    /// The address and the size of a module's `.global` or `.const` variable.
    pub fn symbol(&mut self, module: &Module, name: &str) -> Option<(u64, usize)> {
        let outline = &module.source.outline;
        let &Symbol::Variable(index) = outline.symbols.get(name)? else { return None };
        let loaded = self.load(module);
        let address = self.modules[loaded].addresses[index];
        (address != 0).then_some((address, outline.variables[index].size))
    }

    /// Runs a kernel to its end. A fault is that of the lowest block that has one.
    pub fn launch(
        &mut self,
        module: &Module,
        kernel: &str,
        launch: &Launch,
    ) -> Result<Stats, Stop> {
        let loaded = self.load(module);
        let addresses = &self.modules[loaded].addresses;
        run::launch(module, kernel, launch, &self.global, addresses, self.budget)
    }

    /// Sets up a module's variables, unless that is done.
    fn load(&mut self, module: &Module) -> usize {
        let known = self.modules.iter().position(|one| Arc::ptr_eq(&one.source, &module.source));
        if let Some(index) = known {
            return index;
        }
        let outline = &module.source.outline;
        let mut addresses = vec![0; outline.variables.len()];
        for (variable, address) in outline.variables.iter().zip(&mut addresses) {
            if matches!(variable.space, Space::Global | Space::Const) && !variable.external {
                let allocation = self.global.allocate(&variable.name, variable.size, 0);
                allocation.constant = variable.space == Space::Const;
                *address = allocation.address();
            }
        }
        for (variable, &address) in outline.variables.iter().zip(&addresses) {
            let Ok(range) = self.range("writes", address, variable.size) else { continue };
            let mut initial = variable.initial.clone();
            for pointer in &variable.pointers {
                let target = outline.symbols.get(&pointer.symbol);
                let target = target.map_or(0, |&symbol| address_of(symbol, &addresses));
                let bytes = (target.wrapping_add(pointer.offset) >> pointer.shift).to_le_bytes();
                initial[pointer.at..][..pointer.bytes].copy_from_slice(&bytes[..pointer.bytes]);
            }
            range.write(|index| (initial.get(index).copied().unwrap_or(0), 0));
        }
        self.modules.push(Loaded { source: module.source.clone(), addresses });
        self.modules.len() - 1
    }

    fn range(&self, verb: &str, address: u64, count: usize) -> Result<Range<'_>, Fault> {
        if count == 0 {
            return Ok(Range { cells: &[], start: 0, count });
        }
        let inside = self.global.near(address).and_then(|near| {
            let offset = address.checked_sub(near.address())? as usize;
            let range = Range { cells: near.cells.as_ref()?, start: near.skew + offset, count };
            (offset.checked_add(count)? <= near.size).then_some(range)
        });
        inside.ok_or_else(|| {
            let message =
                format!("the host {verb} {count} bytes at {}", self.global.describe(address));
            Fault::new(FaultKind::OutOfBounds, message)
        })
    }
}

pub(crate) fn address_of(symbol: Symbol, variables: &[u64]) -> u64 {
    match symbol {
        Symbol::Variable(index) => variables[index],
        Symbol::Function(index) => FUNCTIONS + 16 * index as u64,
    }
}

/// Bytes within bounds. A byte is its value and the mask of its unwritten bits.
struct Range<'a> {
    cells: &'a [Cell],
    start: usize,
    count: usize,
}

impl Range<'_> {
    #[inline(always)]
    fn byte(&self, index: usize) -> (u8, u8) {
        let at = self.start + index;
        let (word, shift) = (self.cells[at / 4].get(), 8 * (at % 4));
        ((word.value() >> shift) as u8, (word.unknown() >> shift) as u8)
    }

    fn write(&self, byte: impl Fn(usize) -> (u8, u8)) {
        for index in 0..self.count {
            let (at, (value, unknown)) = (self.start + index, byte(index));
            let shift = 8 * (at % 4);
            let word = Word::new(u32::from(value) << shift, u32::from(unknown) << shift);
            self.cells[at / 4].merge(word, 0xff << shift, true);
        }
    }
}
