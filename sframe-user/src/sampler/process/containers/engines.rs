//! Where each engine keeps a container's name and image.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{bolt, monitor::Monitor};

type NameAndImage = (Option<String>, Option<String>);

/// CRI-O keeps them alike.
pub fn podman(monitor: &Monitor) -> NameAndImage {
    #[derive(Deserialize)]
    struct Listed {
        id: String,
        /// JSON in its turn.
        #[serde(default)]
        metadata: String,
    }
    #[derive(Deserialize)]
    struct Metadata {
        #[serde(rename = "image-name")]
        image: String,
    }
    let image = || {
        // The bundle is ID/userdata, in the folder that has the lists.
        let (id, folder) =
            (monitor.option("-c")?, Path::new(monitor.option("-b")?).ancestors().nth(2)?);
        let lists = ["containers.json", "volatile-containers.json"].into_iter();
        let lists = lists.filter_map(|name| monitor.json::<Vec<Listed>>(&folder.join(name)));
        let listed = lists.flatten().find(|it| it.id == id)?;
        Some(serde_json::from_str::<Metadata>(&listed.metadata).ok()?.image)
    };
    (monitor.option("-n").map(str::to_owned), image())
}

/// The fields that we read of an OCI bundle's `config.json`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Bundle {
    annotations: Annotations,
    mounts: Vec<Mount>,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "io.kubernetes.cri.container-name", alias = "nerdctl/name")]
    name: Option<String>,
    #[serde(rename = "io.kubernetes.cri.image-name")]
    image: Option<String>,
}

#[derive(Deserialize)]
struct Mount {
    #[serde(default)]
    source: PathBuf,
}

/// And Docker, which runs on it. One monitor serves a whole pod, so the cgroup's id comes first.
pub fn containerd(monitor: &Monitor, id_of_cgroup: Option<&str>) -> NameAndImage {
    let bundle_of = |id: &str| {
        monitor.json::<Bundle>(&monitor.working_folder()?.with_file_name(id).join("config.json"))
    };
    let mut ids = id_of_cgroup.into_iter().chain(monitor.option("-id"));
    let Some((id, bundle)) = ids.find_map(|id| Some((id, bundle_of(id)?))) else {
        return (None, None);
    };
    docker(monitor, id, &bundle).unwrap_or_else(|| {
        let Annotations { name, image } = bundle.annotations;
        // `ctr` takes the name for the id.
        let given = || (Some(id) != id_of_cgroup).then(|| id.to_owned());
        (name.or_else(given), image.or_else(|| image_in_database(monitor, id)))
    })
}

fn docker(monitor: &Monitor, id: &str, bundle: &Bundle) -> Option<NameAndImage> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Record {
        name: String,
        config: Config,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Config {
        image: String,
    }
    // /etc/hostname and its like are mounted from the container's own folder, wherever Docker has that.
    let own = Path::new("containers").join(id);
    let folders = bundle.mounts.iter().filter_map(|it| it.source.parent());
    let usual = Path::new("/var/lib/docker").join(&own);
    let mut folders = folders.filter(|it| it.ends_with(&own)).chain([&*usual]);
    let record: Record = folders.find_map(|it| monitor.json(&it.join("config.v2.json")))?;
    Some((Some(record.name.trim_start_matches('/').to_owned()), Some(record.config.image)))
}

fn image_in_database(monitor: &Monitor, id: &str) -> Option<String> {
    // It is RUNTIME/NAMESPACE/ID under containerd's root.
    let root = monitor.link("work")?.ancestors().nth(3)?.to_owned();
    let database = monitor.open(&root.join("io.containerd.metadata.v1.bolt/meta.db"))?;
    let path = ["v1", monitor.option("-namespace")?, "containers", id, "image"];
    String::from_utf8(bolt::value(&database, &path)?).ok()
}
