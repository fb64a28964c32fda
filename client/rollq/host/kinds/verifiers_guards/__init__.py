"""What the adapters for both of verifiers' APIs guard against. These import no verifiers."""
