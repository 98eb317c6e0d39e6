"""The data of a simulated system: a marker with its name, far from the ends of each disk."""

from temper.lab.rack.metal import Metal

PREFIX = b"data of "
LENGTH = 128


def swap_markers(metal: Metal, name: str) -> list[str]:
    """Returns whose markers the system can read. With the fault `stores-data` it then leaves its own."""
    found = []
    for path in metal.server.present_disks:
        with metal.powered(), path.open("r+b") as disk:
            place = disk.seek(path.stat().st_size * 3 // 4)
            if (marker := disk.read(LENGTH)).startswith(PREFIX):
                found.append(marker.removeprefix(PREFIX).decode().strip())
            if "stores-data" in metal.server.faults:
                disk.seek(place)
                disk.write((PREFIX + name.encode()).ljust(LENGTH))
    return found
