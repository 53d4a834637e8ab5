"""Stands in for gcsfs, with a bucket's rules: flat names, no folders, no appends, and writes that land on closing."""

import io

import fsspec


class Bucket(fsspec.AbstractFileSystem):
    protocol = ("gcs", "gs")
    cachable = False
    objects: dict[str, bytes] = {}  # noqa: RUF012

    def ls(self, path, detail=True, **_):
        path = self._strip_protocol(path)
        below = {name[len(path) + 1 :].split("/")[0] for name in list(self.objects) if name.startswith(f"{path}/")}
        if not below:
            raise FileNotFoundError(path)
        names = sorted(f"{path}/{child}" for child in below)
        return list(map(self.info, names)) if detail else names

    def info(self, path, **_):
        path = self._strip_protocol(path)
        if path in self.objects:
            return {"name": path, "type": "file", "size": len(self.objects[path])}
        self.ls(path, detail=False)
        return {"name": path, "type": "directory", "size": 0}

    def _open(self, path, mode="rb", **_):
        if mode == "rb":
            if path not in self.objects:
                raise FileNotFoundError(path)
            return io.BytesIO(self.objects[path])
        assert mode == "wb"

        class Upload(io.BytesIO):
            def close(upload):
                if not upload.closed:
                    self.objects[path] = upload.getvalue()
                super().close()

        return Upload()

    def _rm(self, path):
        self.objects.pop(self._strip_protocol(path), None)

    def makedirs(self, path, exist_ok=False):
        raise AssertionError("gcsfs would create a missing bucket.")

    mkdir = mv = makedirs
