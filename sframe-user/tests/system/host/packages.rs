//! Each way to install sframe gives a program that works outside the checkout.

use crate::support::{Scratch, provided};

#[test]
fn the_deb_and_the_tarball() {
    let scratch = Scratch::new();
    let [deb, tarball] = ["SFRAME_TEST_DEB", "SFRAME_TEST_TARBALL"].map(provided);
    // In a root of its own, which has no libc6 for it to depend on.
    scratch.run(&format!(
        "mkdir -p local root/var/lib/dpkg; tar -xzf {tarball:?} -C local --strip-components=1
         dpkg --root=root --log=log --force-depends --install {deb:?}
         grep -q 'ExecStart=/usr/bin/sframe agent' root/usr/lib/systemd/system/sframe.service
         root/usr/bin/sframe agent --config root/etc/sframe/agent.toml --store store -- true"
    ));
    for prefix in ["root/usr", "local"] {
        scratch.assert_records_chain(&format!("{prefix}/bin/sframe"));
        scratch.assert_records_python(&format!("{prefix}/bin/sframe"));
        let needed = scratch.run(&format!("readelf -d {prefix}/bin/sframe | grep NEEDED"));
        let is_glibc = |line: &str| {
            ["[libc.", "[libm.", "[libpthread.", "[libdl.", "[ld-linux"]
                .iter()
                .any(|it| line.contains(it))
        };
        assert!(needed.lines().all(is_glibc), "{needed}");
        scratch.run(&format!(
            "cd {prefix}/share; test -s doc/sframe/LICENSE-MIT
             zcat man/man1/sframe-record.1.gz | grep -F 'off\\-cpu'
             bash -c '. bash-completion/completions/sframe; complete -p sframe'"
        ));
    }
}

#[test]
fn a_build_without_the_bpf_toolchain_says_how_to_get_it() {
    let scripts = concat!(env!("OUT_DIR"), "/../../sframe-user-*/build-script-build");
    let said = Scratch::new().run(&format!(
        "script=$(ls -t {scripts} | head -1); RUSTC=/bin/true PATH=/nowhere $script"
    ));
    let lines: Vec<_> = said.lines().collect();
    assert!(matches!(lines[..], [_, cure] if cure.contains("cargo install bpf-linker")), "{said}");
}

#[test]
fn cargo_install_from_git_and_from_the_packaged_crates() {
    for root in ["from-git", "from-crates"] {
        let sframe = provided("SFRAME_TEST_INSTALLS").join(root).join("bin/sframe");
        Scratch::new().assert_records_chain(&format!("{sframe:?}"));
        Scratch::new().assert_records_python(&format!("{sframe:?}"));
    }
}

#[test]
fn the_binary_needs_no_more_than_glibc_2_28() {
    let [tarball, glibc] = ["SFRAME_TEST_TARBALL", "SFRAME_TEST_OLD_GLIBC"].map(provided);
    let scratch = Scratch::new();
    let folded = scratch.run(&format!(
        "mkdir -p root/proc root/sys root/dev root/lib64; tar -xzf {tarball:?} -C root --strip-components=1
         cp -a {glibc:?}/lib64/*.so* root/lib64; ln -s lib64 root/lib; cp $P/chain-static-pie root/chain
         chroot root /lib64/libc.so.6 | grep -qF 'version 2.28'
         unshare -m sh -ec 'for it in proc sys dev; do mount --rbind /$it root/$it; done
             chroot root /bin/sframe record -o /out.folded -- /chain $MS'
         cat root/out.folded"
    ));
    let links = crate::support::chain().split_once(";main;").unwrap().1.to_owned();
    assert!(
        folded.lines().any(|it| it.starts_with("chain;_start;") && it.contains(&links)),
        "{folded}"
    );
}
