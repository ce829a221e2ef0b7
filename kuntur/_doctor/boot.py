"""The kernel's command line: what it says, and how it is changed on this machine."""

import os

from kuntur._cgroups.folders import read


def options(root: str, name: str) -> list[str]:
    """Each value that `name=` is given. What follows `--` is for init."""
    words = read(f"{root}/proc/cmdline").partition(" -- ")[0].split()
    given = (word.removeprefix(f"{name}=") for word in words if word.startswith(f"{name}="))
    return [value for values in given for value in values.split(",")]


def is_disabled(root: str, controller: str) -> bool:
    """/proc/cgroups has the last word, but recent kernels leave some controllers out of it."""
    for name, *_, enabled in map(str.split, read(f"{root}/proc/cgroups").splitlines()):
        if name == controller:
            return enabled == "0"
    return controller in options(root, "cgroup_disable")


def how_to_boot_with(root: str, option: str, without: str = "") -> str:
    if os.path.exists(f"{root}/usr/sbin/grubby"):
        removal = f" --remove-args={without}" if without else ""
        return f"run `sudo grubby --update-kernel=ALL --args={option}{removal}`, and reboot"
    add = f"remove any {without} from, and add {option} to," if without else f"add {option} to"
    for file in ("/boot/firmware/cmdline.txt", "/boot/cmdline.txt"):
        if os.path.exists(root + file):
            return f"{add} the line in {file}, and reboot"
    if not os.path.exists(f"{root}/etc/default/grub"):
        return f"{add} the kernel command line in your boot loader, and reboot"
    is_debian = os.path.exists(f"{root}/usr/sbin/update-grub")
    grub = "grub2" if os.path.isdir(f"{root}/boot/grub2") else "grub"
    update = "update-grub" if is_debian else f"{grub}-mkconfig -o /boot/{grub}/grub.cfg"
    return f"{add} GRUB_CMDLINE_LINUX in /etc/default/grub, run `sudo {update}`, and reboot"
