"""The processes that churngate starts. Nothing here imports a heavy library until it must."""
