import base64
import io


def file_of(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def data_url(image, format="PNG", **options):
    return f"data:image/{format.lower()};base64,{base64.b64encode(file_of(image, format, **options)).decode()}"
