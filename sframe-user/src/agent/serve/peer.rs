//! Who is at the other end of a connection within this machine.

use std::{
    fs::File,
    io::{BufRead as _, BufReader},
    net::{IpAddr, SocketAddr},
};

/// The kernel can skip a line of its list when other sockets close during the reading.
const READINGS: usize = 3;

#[derive(Clone, Copy)]
pub struct Peer {
    pub theirs: SocketAddr,
    pub ours: SocketAddr,
}

impl Peer {
    /// The user who made their socket. `None` if it is closed, or on another machine.
    pub fn owner(self) -> Option<u32> {
        // A socket of IPv6 can reach an address of IPv4.
        let lists = [("/proc/self/net/tcp", false), ("/proc/self/net/tcp6", true)];
        lists.iter().cycle().take(READINGS * lists.len()).find_map(|&(path, is_v6)| {
            let ends = [spell(self.theirs, is_v6)?, spell(self.ours, is_v6)?];
            BufReader::new(File::open(path).ok()?).lines().map_while(Result::ok).find_map(|line| {
                let fields: Vec<_> = line.split_ascii_whitespace().collect();
                let [_, local, remote, _, _, _, _, uid, _, inode, ..] = fields[..] else {
                    return None;
                };
                // A closed socket has no inode, and is listed as root's.
                (ends == [local, remote] && inode != "0").then(|| uid.parse().ok())?
            })
        })
    }
}

fn spell(address: SocketAddr, is_v6: bool) -> Option<String> {
    let bytes = match (address.ip().to_canonical(), is_v6) {
        (IpAddr::V4(ip), false) => ip.octets().to_vec(),
        (IpAddr::V4(ip), true) => ip.to_ipv6_mapped().octets().to_vec(),
        (IpAddr::V6(ip), true) => ip.octets().to_vec(),
        (IpAddr::V6(_), false) => return None,
    };
    let words = bytes.as_chunks().0.iter().map(|word| format!("{:08X}", u32::from_ne_bytes(*word)));
    Some(format!("{}:{:04X}", words.collect::<String>(), address.port()))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_socket_has_its_owner_until_it_is_closed() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let ours = listener.local_addr().unwrap();
        let client = TcpStream::connect(ours).unwrap();
        let (_kept, theirs) = listener.accept().unwrap();
        assert_eq!(Peer { theirs, ours }.owner(), Some(rustix::process::geteuid().as_raw()));
        drop(client);
        assert_eq!(Peer { theirs, ours }.owner(), None);
    }
}
