"""Routes for the admin key."""

from fastapi import APIRouter

router = APIRouter()
