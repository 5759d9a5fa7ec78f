"""From a request to a picture, for the pages and for print. It needs no server."""
