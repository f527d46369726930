role_name     = "shop-web"
database_host = "db-2.shop.internal"
