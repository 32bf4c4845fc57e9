//! Recognises the kernels that can deadlock when BPF reads user memory in an interrupt.
//!
//! From 5.19, hardened usercopy takes a lock there that the interrupted code may hold. That is
//! mended in 6.1.36, 6.3.10 and 6.4.

use std::fs;

use anyhow::{Result, ensure};

use super::btf::KernelTypes;

type Version = (u32, u32, u32);

pub fn check(types: &KernelTypes) -> Result<()> {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let version = upstream_version(
        &read("/proc/sys/kernel/osrelease"),
        &read("/proc/sys/kernel/version"),
        &read("/proc/version_signature"),
    );
    let Some((major, minor, patch)) = version.filter(|version| has_the_bug(*version)) else {
        return Ok(());
    };
    let switched_off = read("/proc/cmdline")
        .split_whitespace()
        .any(|word| matches!(word.strip_prefix("hardened_usercopy="), Some("off" | "0" | "n")));
    ensure!(
        switched_off || !types.has("__check_object_size"),
        "Linux {major}.{minor}.{patch} with hardened usercopy can deadlock when BPF reads user memory: \
         upgrade to 6.1.36, 6.3.10, 6.4 or later, or pass --force if your kernel has that fix"
    );
    Ok(())
}

fn has_the_bug(version: Version) -> bool {
    ((5, 19, 0)..(6, 1, 36)).contains(&version) || ((6, 2, 0)..(6, 3, 10)).contains(&version)
}

/// Debian's and Ubuntu's release strings always have patch level 0. Debian has the real one in the
/// build string, and Ubuntu at the end of its signature.
fn upstream_version(release: &str, build: &str, signature: &str) -> Option<Version> {
    let stated = parse(release)?;
    let others = build
        .split_once("Debian ")
        .map(|(_, rest)| rest)
        .into_iter()
        .chain(signature.split_whitespace().last());
    let same_series = |other: &Version| (other.0, other.1) == (stated.0, stated.1);
    Some(others.filter_map(parse).find(same_series).unwrap_or(stated))
}

fn parse(text: &str) -> Option<Version> {
    let mut numbers =
        text.split(|c: char| c != '.' && !c.is_ascii_digit()).next()?.split('.').map(str::parse);
    Some((
        numbers.next()?.ok()?,
        numbers.next()?.ok()?,
        numbers.next().and_then(Result::ok).unwrap_or(0),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_patch_level_that_distributions_hide() {
        let debian = "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)\n";
        assert_eq!(upstream_version("6.1.0-9-amd64\n", debian, ""), Some((6, 1, 27)));
        let ubuntu = "Ubuntu 6.2.0-39.40-generic 6.2.16\n";
        assert_eq!(
            upstream_version("6.2.0-39-generic", "#40-Ubuntu SMP", ubuntu),
            Some((6, 2, 16))
        );
        assert_eq!(upstream_version("6.12.9+deb12-arm64", "#1 SMP", ""), Some((6, 12, 9)));
        assert_eq!(upstream_version("6.4-rc1", "", ""), Some((6, 4, 0)));
        assert_eq!(upstream_version("", "", ""), None);
    }

    #[test]
    fn refuses_exactly_the_affected_versions() {
        for bad in [(5, 19, 0), (6, 0, 19), (6, 1, 35), (6, 2, 16), (6, 3, 9)] {
            assert!(has_the_bug(bad), "{bad:?}");
        }
        for good in [(5, 18, 19), (6, 1, 36), (6, 1, 195), (6, 3, 10), (6, 4, 0), (7, 0, 0)] {
            assert!(!has_the_bug(good), "{good:?}");
        }
    }
}
