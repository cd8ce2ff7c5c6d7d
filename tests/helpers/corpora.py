"""Writers for files in the corpora's published layouts."""

import tarfile


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def review(text):
    fields = b"<unique_id>\nsame\n</unique_id>\n<title>\nA title\n</title>\n"
    return b"<review>\n%b<review_text>\n%b\n</review_text>\n</review>\n" % (fields, text)


def archive(folder, name, mode="w:gz"):
    with tarfile.open(folder.parent / name, mode) as file:
        file.add(folder, folder.name)
    return folder.parent / name


def write_webis(root, languages, per_file):
    for language in languages:
        for product in ["books", "dvd", "music"]:
            for split in ["train", "test", "unlabeled"]:
                items = "".join(
                    f"<item><rating>{[1, 4, 2, 5][index % 4]}.0</rating><summary>Résumé</summary>"
                    f"<text>{language} {product} {split} &amp; {index}</text>"
                    "<title>Le titre</title></item>"
                    for index in range(per_file)
                )
                content = f'<?xml version="1.0" encoding="UTF-8"?><items>{items}</items>'
                write(root / language / product / f"{split}.review", content.encode())
    return root
