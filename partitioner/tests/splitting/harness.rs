//! Compiles test kernels, and plans launches of them in a made-up address space.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use troika_partitioner::{
    Allocations, LaunchPlan, LaunchShape, Plan, Region, Wish, plan_launch, plan_launch_with,
};
use troika_ptx::analysis::{Summary, summarize};
use troika_ptx::ir::Module;

/// The size of each of the three allocations.
pub const SIZE: u64 = 1 << 28;
pub const OUT: u64 = 0x7f00_0000_0000;
pub const IN: u64 = OUT + (1 << 40);
pub const AUX: u64 = IN + (1 << 40);
/// An address in no allocation.
pub const PINNED: u64 = 0x2000_0000_0000;

pub static AFFINE: LazyLock<Vec<Compiled>> =
    LazyLock::new(|| compile(&kernels().join("affine.cu")));
pub static WHOLE: LazyLock<Vec<Compiled>> = LazyLock::new(|| compile(&kernels().join("whole.cu")));

pub static FORMS: LazyLock<Vec<Compiled>> = LazyLock::new(|| compile(&kernels().join("forms.cu")));
pub static FRAMEWORKS: LazyLock<Vec<Compiled>> =
    LazyLock::new(|| compile(&kernels().join("frameworks.cu")));
pub static SHARING: LazyLock<Vec<Compiled>> =
    LazyLock::new(|| compile(&kernels().join("sharing.cu")));

pub struct Compiled {
    pub nvcc: PathBuf,
    pub module: Module,
}

fn kernels() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/splitting/kernels")
}

/// The source as compiled by each nvcc that is available.
pub fn compile(source: &Path) -> Vec<Compiled> {
    let with = |variable: &str| {
        let Some(nvcc) = std::env::var_os(variable).map(PathBuf::from) else {
            eprintln!("skipped {}: {variable} is not set", source.display());
            return None;
        };
        let ptx = tempfile::NamedTempFile::new().unwrap();
        let mut command = Command::new(&nvcc);
        command
            .args(["-ptx", "-arch=sm_90", "-w", "-I"])
            .arg(kernels())
            .arg(source);
        let output = command.arg("-o").arg(ptx.path()).output().unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let module = troika_ptx::parse(&std::fs::read_to_string(ptx.path()).unwrap()).unwrap();
        Some(Compiled { nvcc, module })
    };
    ["TROIKA_TEST_NVCC13", "TROIKA_TEST_NVCC12"]
        .into_iter()
        .filter_map(with)
        .collect()
}

/// A launch of a kernel that takes the arguments in `kernels/common.h`.
#[derive(Clone, Debug)]
pub struct Launch {
    pub shape: LaunchShape,
    /// `out`, `in` and `aux`
    pub pointers: [u64; 3],
    /// `w`, `h` and `d`
    pub sizes: [i32; 3],
    pub n: u64,
    pub weights: Vec<u32>,
    /// Whether the host has asked for the addresses of the module's variables.
    pub host_saw_variables: bool,
    /// Whether the planner can list the allocations.
    pub lists_allocations: bool,
    pub axis: Option<usize>,
}

impl Launch {
    /// A launch on two equal devices.
    pub fn new(grid: [u32; 3], block: [u32; 3], sizes: [i32; 3]) -> Self {
        Self {
            shape: LaunchShape { grid, block },
            pointers: [OUT, IN, AUX],
            sizes,
            n: sizes[0] as u64,
            weights: vec![1, 1],
            host_saw_variables: true,
            lists_allocations: false,
            axis: None,
        }
    }

    /// Eight blocks of 128 threads, for 1000 elements.
    pub fn linear() -> Self {
        Self::new([8, 1, 1], [128, 1, 1], [1000, 0, 0])
    }

    pub fn params(&self) -> Vec<u8> {
        let pointers = self.pointers.into_iter().flat_map(u64::to_le_bytes);
        let sizes = self.sizes.into_iter().chain([0]).flat_map(i32::to_le_bytes);
        pointers.chain(sizes).chain(self.n.to_le_bytes()).collect()
    }

    pub fn plan(&self, module: &Module, kernel: &str) -> LaunchPlan {
        self.plan_from(&summarize(module, kernel))
    }

    pub fn plan_from(&self, summary: &Summary) -> LaunchPlan {
        plan_launch(summary, self.shape, &self.params(), self, &self.weights)
    }

    /// The plan for a runtime that can do all there is to wish for.
    pub fn full_plan(&self, module: &Module, kernel: &str) -> Plan {
        self.full_plan_from(&summarize(module, kernel))
    }

    pub fn full_plan_from(&self, summary: &Summary) -> Plan {
        let wish = Wish {
            weights: &self.weights,
            axis: self.axis,
            shares: true,
            constants: true,
            boundary_first: true,
        };
        plan_launch_with(summary, self.shape, &self.params(), self, &wish)
    }

    pub fn full_plans(&self, source: &[Compiled], kernel: &str) -> Vec<Plan> {
        let plan = |compiled: &Compiled| self.full_plan(&compiled.module, kernel);
        source.iter().map(plan).collect()
    }

    /// The plan for each compiler's version of the kernel.
    pub fn plans(&self, source: &[Compiled], kernel: &str) -> Vec<LaunchPlan> {
        source
            .iter()
            .map(|compiled| self.plan(&compiled.module, kernel))
            .collect()
    }
}

impl Allocations for Launch {
    fn containing(&self, address: u64) -> Option<Range<u64>> {
        let start = [OUT, IN, AUX]
            .into_iter()
            .find(|&start| (start..=start + SIZE).contains(&address))?;
        Some(start..start + SIZE)
    }

    fn meeting(&self, range: Range<u64>) -> Option<Box<dyn Iterator<Item = Range<u64>> + '_>> {
        let all = [OUT, IN, AUX].into_iter().map(|start| start..start + SIZE);
        let meeting = all.filter(move |it| it.start < range.end && range.start < it.end);
        self.lists_allocations.then(|| Box::new(meeting) as _)
    }

    fn is_unseen_by_host(&self, _: &str) -> bool {
        !self.host_saw_variables
    }
}

pub fn floats(array: u64, elements: Range<u64>) -> Region {
    Region::contiguous(array + 4 * elements.start..array + 4 * elements.end)
}

/// Rows of an array that is `width` floats wide.
pub fn rows(array: u64, width: u64, rows: Range<u64>) -> Region {
    floats(array, rows.start * width..rows.end * width)
}

/// A seeded generator (SplitMix64).
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, limit: u32) -> u32 {
        (self.bits() % u64::from(limit)) as u32
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }
}
