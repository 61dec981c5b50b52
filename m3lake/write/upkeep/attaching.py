"""Tells a lake where its volumes are now, and the volumes where their lake is."""

from m3lake.catalog.catalog import Catalog
from m3lake.catalog.manifest import lake_exists
from m3lake.catalog.markers import MARKER, read_marker
from m3lake.core.errors import LakeError, explaining_os_errors
from m3lake.store.storage import Location, storage_of
from m3lake.store.volumes import Volumes, checked_volumes, is_same, moved
from m3lake.write.transaction import upkeep_transaction


def attach(catalog: Catalog, folders: Volumes) -> None:
    with upkeep_transaction(catalog, "attach") as transaction, explaining_os_errors("attach the volumes"):
        listed, given = list(catalog.volumes), dict[int, Location]()
        for volume in [] if folders is None else checked_volumes(folders, catalog.root, catalog.hosts.access):
            number = _number_of(catalog, volume.folder)
            if given.setdefault(number, volume.folder) != volume.folder:
                raise LakeError(f"{given[number]} and {volume.folder} hold the same volume. Give one of them.")
            listed[number] = moved(listed[number], volume.folder)
        checked_volumes([listed[number] for number in catalog.volumes_in_use], catalog.root, catalog.hosts.access)

        taken = []
        for number, volume in enumerate(listed):
            if catalog.owner.owns(number, volume.folder):
                continue
            if number not in given and not catalog.owner.marker_on(number, volume.folder):
                # The other drives may come back one at a time.
                if not given and number in catalog.volumes_in_use:
                    catalog.owner.check_owns(number, volume.folder)
            elif not (user := _other_user(catalog, number, volume.folder)):
                taken.append(number)
            elif number in given or (not given and number in catalog.volumes_in_use):
                raise LakeError(
                    f"The volume {volume.folder} belongs to the lake at {user}. Attach a copy of the volume, "
                    f"or rebalance {catalog.root} onto volumes of its own."
                )
        transaction.set_volumes(listed, catalog.volumes_in_use)

        def take_over() -> None:
            for number in taken:
                catalog.owner.take_over(number, listed[number].folder)
            transaction.commit()

        transaction.alone(take_over)


def _number_of(catalog: Catalog, folder: Location) -> int:
    if marker := read_marker(folder):
        if marker.lake == catalog.owner.lake_id and marker.volume < len(catalog.volumes):
            return marker.volume
        raise LakeError(f"{folder} is a volume of another lake. Give a folder that holds one of {catalog.root}.")
    # The marker is lost or damaged. File names are never used twice, so any one of them settles it.
    for record in catalog.files():
        if (folder / record.relative_path).exists():
            return record.volume
    for number, volume in enumerate(catalog.volumes):
        if volume.folder == folder and (storage_of(folder).exists(folder / MARKER) or folder == catalog.root):
            return number
    raise LakeError(
        f"{folder} holds no volume of {catalog.root}. Give the folder that has its {MARKER}, "
        "or add a new volume with rebalance."
    )


def _other_user(catalog: Catalog, number: int, folder: Location) -> Location | None:
    """The lake that the marker names, unless it is gone or plainly has this volume in another folder."""
    marker = read_marker(folder)
    if marker is None or not lake_exists(root := marker.owner_from(folder).resolve()) or root == catalog.root:
        return None
    other = Catalog(root, hosts=catalog.hosts)
    if other.owner.lake_id != marker.lake or number >= len(other.volumes):
        return None
    its_folder = other.volumes[number].folder
    return None if other.owner.marker_on(number, its_folder) and not is_same(its_folder, folder) else root
