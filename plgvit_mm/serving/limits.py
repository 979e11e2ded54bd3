"""The limits on what the server takes and keeps. docs/serving.md states them too."""

MEGABYTE = 10**6

MAX_FILE_BYTES = 100 * MEGABYTE
MAX_REQUEST_BYTES = 1000 * MEGABYTE
MAX_FILES = 200  # in one request, or in one drop on the page
MAX_IDLE_SECONDS = 3600  # how long the photos of a page that is open, but not used, are kept
