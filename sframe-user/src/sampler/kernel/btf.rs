//! Offsets in kernel structures, from the running kernel's BTF.

use std::{
    fs::{self, File},
    io::Write as _,
};

use anyhow::{Context as _, Result};
use btf_rs::{Backend, Btf, Struct, Type};
use rustix::fs::{MemfdFlags, memfd_create};
use sframe_common::{
    arch::{HOST, Machine},
    config::Offsets,
};

use crate::sys::file::descriptor_path;

const PATH: &str = "/sys/kernel/btf/vmlinux";

pub struct KernelTypes(Btf);

impl KernelTypes {
    pub fn read() -> Result<Self> {
        // Only a mapped file is parsed lazily, and before Linux 6.16 only a copy can be mapped.
        let map = |path: &str| Btf::from_file_with_backend(path, Backend::Mmap);
        let map_a_copy = || -> Result<Btf> {
            let mut copy = File::from(memfd_create("btf", MemfdFlags::CLOEXEC)?);
            copy.write_all(&fs::read(PATH)?)?;
            Ok(map(&descriptor_path(&copy))?)
        };
        let types = map(PATH).or_else(|_| map_a_copy()).or_else(|_| Btf::from_file(PATH));
        types.map(Self).ok().with_context(|| {
            format!(
                "this kernel offers no BTF at {PATH}: \
                 it needs CONFIG_DEBUG_INFO_BTF, and /sys mounted"
            )
        })
    }

    pub fn offsets(&self) -> Result<Offsets> {
        let [task, mm, signal, pid, upid, namespace] = self.structures([
            "task_struct",
            "mm_struct",
            "signal_struct",
            "pid",
            "upid",
            "pid_namespace",
        ]);
        let (task, mm, signal, pid, upid, namespace) =
            (task?, mm?, signal?, pid?, upid?, namespace?);
        let in_task = |path| self.offset(&task, path);
        let at = |structure, path| self.offset(structure, path);
        Ok(Offsets {
            task_flags: in_task("flags")?,
            task_pid: in_task("pid")?,
            task_tgid: in_task("tgid")?,
            task_comm: in_task("comm")?,
            task_mm: in_task("mm")?,
            task_signal: in_task("signal")?,
            task_group_leader: in_task("group_leader")?,
            task_thread_pid: in_task("thread_pid")?,
            task_start_time: in_task("start_time")?,
            task_self_exec_id: in_task("self_exec_id")?,
            task_thread_pointer: in_task(match HOST.machine {
                Machine::X86_64 => "thread.fsbase",
                Machine::Aarch64 => "thread.uw.tp_value",
            })?,
            task_utask: in_task("utask").unwrap_or(0),
            task_signal_stack: in_task("sas_ss_sp")?,
            task_signal_stack_size: in_task("sas_ss_size")?,
            mm_end_code: at(&mm, "end_code")?,
            mm_start_stack: at(&mm, "start_stack")?,
            signal_live: at(&signal, "live")?,
            pid_level: at(&pid, "level")?,
            pid_numbers: at(&pid, "numbers")?,
            upid_size: upid.size() as u32,
            upid_nr: at(&upid, "nr")?,
            upid_ns: at(&upid, "ns")?,
            pid_namespace_inum: at(&namespace, "ns.inum")?,
            task_state: in_task("__state")?,
            task_on_cpu: in_task("on_cpu").unwrap_or(0),
            task_nvcsw: in_task("nvcsw")?,
            task_nivcsw: in_task("nivcsw")?,
            task_runtime: in_task("se.sum_exec_runtime")?,
        })
    }

    /// Whether the kernel has a type or function of this name.
    pub fn has(&self, name: &str) -> bool {
        self.0.resolve_ids_by_name(name).is_ok_and(|ids| !ids.is_empty())
    }

    /// A search by name reads every type, but those of the core come early.
    fn structures<const N: usize>(&self, names: [&str; N]) -> [Result<Struct>; N] {
        let mut found = [const { None }; N];
        let (first, last) = self.0.base().type_id_range();
        let types = (first..=last).filter_map(|id| self.0.resolve_type_by_id(id).ok());
        for structure in types.filter_map(as_structure) {
            let name = self.0.resolve_name(&structure).unwrap_or_default();
            if let Some(index) = names.iter().position(|wanted| *wanted == name) {
                found[index].get_or_insert(structure);
                if found.iter().all(Option::is_some) {
                    break;
                }
            }
        }
        std::array::from_fn(|index| {
            let missing = || format!("this kernel's BTF has no struct {}", names[index]);
            found[index].take().with_context(missing)
        })
    }

    fn offset(&self, structure: &Struct, path: &str) -> Result<u32> {
        let (mut total, mut inside) = (0, Some(structure.clone()));
        for name in path.split('.') {
            let (offset, field) =
                inside.and_then(|outer| self.field(&outer, name)).with_context(|| {
                    let outer = self.0.resolve_name(structure).unwrap_or_default();
                    format!("this kernel's struct {outer} has no field {path}, which sframe needs")
                })?;
            total += offset;
            inside = field;
        }
        Ok(total)
    }

    /// A field's offset and, if it is a structure, its type. Looks inside unnamed members.
    fn field(&self, structure: &Struct, name: &str) -> Option<(u32, Option<Struct>)> {
        structure.members.iter().find_map(|member| {
            let offset = member.bit_offset() / 8;
            let inner = || self.0.resolve_chained_type(member).ok().and_then(as_structure);
            match self.0.resolve_name(member).unwrap_or_default() {
                found if found == name => Some((offset, inner())),
                found if found.is_empty() => {
                    self.field(&inner()?, name).map(|(deeper, field)| (offset + deeper, field))
                }
                _ => None,
            }
        })
    }
}

fn as_structure(found: Type) -> Option<Struct> {
    match found {
        Type::Struct(structure) | Type::Union(structure) => Some(structure),
        _ => None,
    }
}
